#include <algorithm>
#include <utility>
#include <variant>

#include "tensorwell/core/steps/step.h"

namespace tensorwell::internal {
namespace {

template <class T>
class Put final : public StepSource {
 public:
  Put(SharedSource before, SharedSource values, SharedSource mask)
      : StepSource(std::move(before), 2),
        values_(*DependOn(std::move(values))),
        mask_(*DependOn(std::move(mask))) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    before().Sample(tile, out);
    Replace(tile, reinterpret_cast<T*>(out));
  }

 private:
  // Not inlined, so that its arrays are gone while the source before it runs.
  [[gnu::noinline]] void Replace(const Tile& tile, T* scalars) const {
    alignas(64) uint8_t mask[kTileScalars];
    mask_.Sample(tile, reinterpret_cast<std::byte*>(mask));
    alignas(64) T values[kTileScalars];
    values_.Sample(tile, reinterpret_cast<std::byte*>(values));
    const size_t count = tile.padded_count() * kGroupScalars;
    for (size_t i = 0; i < count; ++i)
      scalars[i] ^= (scalars[i] ^ values[i]) & static_cast<T>(T{0} - mask[i]);
  }

  const TileSource& values_;
  const TileSource& mask_;
};

StepOr NewPut(StepContext& context) {
  if (std::get_if<Number>(context.arguments().Find("value")) != nullptr)
    TW_RETURN_IF_ERROR(context.Literal("value").status());
  TW_ASSIGN_OR_RETURN(Input values, context.Tensor("value", context.dtype()));
  TW_ASSIGN_OR_RETURN(values, context.ForEachScalar("value", std::move(values)));
  TW_ASSIGN_OR_RETURN(Input mask, context.RealTensor("where"));
  if (mask.dtype != DType::kBool)
    mask = Converted(Mapped(std::move(mask), 6, [](double x) { return x != 0 ? 1.0 : 0.0; }),
                     DType::kBool);
  TW_ASSIGN_OR_RETURN(mask, context.ForEachScalar("where", std::move(mask)));
  return ForScalarBits<Put>(context, values.source, mask.source);
}

}  // namespace

constexpr Parameter kPutParameters[] = {
    {"value", Parameter::kExactOrTensor},
    {"where", Parameter::kTensor, Parameter::kNamed, "", {"mask"}},
};

extern constexpr StepRow kPutStep = {
    .name = "put",
    .parameters = kPutParameters,
    .summary = "Replaces the elements at which where is not 0.",
    .make = NewPut,
    .plane_group = kDrawsNothing,
    .magnitude = [](const Call& call, double before) -> Magnitude {
      return std::max(before, GreatestFinite(call, "value"));
    },
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

}  // namespace tensorwell::internal

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "tensorwell/core/dtypes/literal.h"
#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/steps/step.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/steps/sprinkle.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/steps/bits-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

// Scalars whose word is at most `last`, and that no earlier kind took.
struct Kind {
  uint32_t last;
  uint64_t bits;
  bool subnormal;  // Each then has bits of its own.
};

template <class T>
class Sprinkle final : public StepSource {
 public:
  Sprinkle(SharedSource before, std::unique_ptr<const Planes> planes, std::vector<Kind> kinds,
           DType dtype)
      : StepSource(std::move(before), 3),
        planes_(std::move(planes)),
        kinds_(std::move(kinds)),
        dtype_(dtype) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    using Lane = LaneFor<T>;
    before().Sample(tile, out);
    HWY_ALIGN uint32_t words[kTileScalars];
    planes_->Read(0, tile, words);
    // Later kinds go first, and earlier ones write over them.
    for (auto kind = kinds_.rbegin(); kind != kinds_.rend(); ++kind) {
      const auto last = SplatBits<T>(kind->last);
      const auto replace = [&](const auto& value) TW_INLINE_LAMBDA {
        ChangeBits<T>(tile, out, [&](Vec<Lane> x, size_t i) TW_INLINE_LAMBDA {
          return hn::IfThenElse(last < LoadWidened<Lane>(words + i), x, value(i));
        });
      };
      if (kind->subnormal) {
        HWY_ALIGN Lane subnormals[kTileScalars];
        MakeSubnormals(tile, subnormals);
        replace([&](size_t i) TW_INLINE_LAMBDA { return Load(subnormals + i); });
      } else {
        const auto bits = SplatBits<T>(kind->bits);
        replace([&](size_t) TW_INLINE_LAMBDA { return bits; });
      }
    }
  }

 private:
  void MakeSubnormals(const Tile& tile, LaneFor<T>* out) const {
    const Tag<uint64_t> d;
    HWY_ALIGN uint32_t words[kTileScalars];
    planes_->Read(1, tile, words);
    const auto one = hn::Set(d, 1);
    const auto fractions = hn::Set(d, (uint64_t{1} << FormatOf(dtype_).fraction_bits) - 1);
    for (size_t i = 0; i < PaddedScalars(tile); i += hn::Lanes(d)) {
      const auto word = LoadWidened<uint64_t>(words + i);
      const auto fraction =
          one + MultiplyWide(hn::ShiftLeft<32>(hn::AndNot(one, word)), fractions).high;
      StoreLowBytes<LaneFor<T>>(fraction | hn::ShiftLeftSame(word & one, dtype_.row().bits - 1),
                                reinterpret_cast<std::byte*>(out), i);
    }
  }

  std::unique_ptr<const Planes> planes_;
  std::vector<Kind> kinds_;
  DType dtype_;
};

// Empty if the dtype lacks that kind of value.
std::optional<uint64_t> BitsOf(std::string_view kind, DType dtype) {
  const bool real = dtype.is_real_float();
  const bool signs = real && HasSign(FormatOf(dtype));
  Number value = 0;
  if (kind == "nan") {
    value = std::nan("");
  } else if (kind == "inf" || kind == "neg_inf") {
    value = kind == "inf" ? kInfinity : -kInfinity;
  } else if (kind == "max") {
    value = real ? Number(GreatestFloat(dtype)) : Number(GreatestInteger(dtype));
  } else if (kind == "min") {
    value = real ? Number(LeastFloat(FormatOf(dtype))) : Number(LeastInteger(dtype));
  } else if (kind == "neg_zero") {
    if (!signs || NanBits(dtype) == SignBit(dtype)) return std::nullopt;
    value = -0.0;
  } else if (!signs && (real || kind == "subnormal")) {
    return std::nullopt;
  }
  const absl::StatusOr<uint64_t> bits = EncodeLiteral(value, dtype);
  return bits.ok() ? std::optional(*bits) : std::nullopt;
}

StepOr MakeSprinkle(StepContext& context) {
  std::vector<Kind> kinds;
  double total = 0;
  for (const Parameter& kind : context.row().parameters) {
    if (!context.arguments().Has(kind.name)) continue;
    TW_ASSIGN_OR_RETURN(const double share, context.Real(kind.name, kProbability));
    if (share == 0) continue;
    const std::optional<uint64_t> bits = BitsOf(kind.name, context.scalar());
    if (!bits) {
      return context.arguments().Refuse(
          kind.name, share,
          FormatText("%s has no such value; leave it out, or use another dtype",
                     context.scalar().name()));
    }
    total += share;
    const double end = std::min(std::floor(total * 0x1p32 + 0.5), 0x1p32);
    if (end > 0) kinds.push_back({static_cast<uint32_t>(end - 1), *bits, kind.name == "subnormal"});
  }
  // Shares such as ten of 0.1 add up to a little more or less than they say.
  if (total > 1 + 0x1p-34)
    return Invalid("sprinkle: the shares add up to %.10g; keep them to 1 in all", total);
  return ForScalarBits<Sprinkle>(context, context.OwnPlanes(), std::move(kinds), context.scalar());
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeSprinkle);

namespace {

constexpr Parameter kSprinkleParameters[] = {
    {"nan", Parameter::kReal, Parameter::kNamed, "0"},
    {"inf", Parameter::kReal, Parameter::kNamed, "0"},
    {"neg_inf", Parameter::kReal, Parameter::kNamed, "0"},
    {"zero", Parameter::kReal, Parameter::kNamed, "0"},
    {"neg_zero", Parameter::kReal, Parameter::kNamed, "0"},
    {"subnormal", Parameter::kReal, Parameter::kNamed, "0"},
    {"max", Parameter::kReal, Parameter::kNamed, "0"},
    {"min", Parameter::kReal, Parameter::kNamed, "0"},
};

Magnitude SprinkleMagnitude(const Call& call, double before) {
  if (GreatestFinite(call, "max") > 0 || GreatestFinite(call, "min") > 0) return std::nullopt;
  return before;
}

}  // namespace

extern constexpr StepRow kSprinkleStep = {
    .name = "sprinkle",
    .parameters = kSprinkleParameters,
    .summary = "Replaces these shares of the elements with hard values.",
    .make = [](StepContext& context) { return HWY_DYNAMIC_DISPATCH(MakeSprinkle)(context); },
    .plane_group = 1,
    .magnitude = SprinkleMagnitude,
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

}  // namespace tensorwell::internal
#endif

#include <algorithm>

#include "tensorwell/core/distributions/alias_table.h"
#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/categorical.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/draws-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

class CategoricalSampler final : public Sampler {
 public:
  CategoricalSampler(std::span<const double> weights, DType dtype)
      : Sampler(weights.size() > 1U << 16 ? 40 : 8),  // A large table misses the cache.
        table_(MakeAliasTable(weights)),
        bytes_(dtype.size()) {}

  uint64_t memory_bytes() const override { return table_.limits.size() * 2 * sizeof(uint64_t); }

  // The high half of draw * columns picks a column, and the low half one of its two indices.
  void Sample(const Tile& tile, std::byte* out) const override {
    const Tag<uint64_t> d;
    const size_t count = PaddedScalars(tile);
    const TileDraws<uint64_t> draws(planes(), 0, tile);
    const auto columns = hn::Set(d, table_.limits.size());
    HWY_ALIGN uint64_t values[kTileScalars];
    for (size_t i = 0; i < count; i += hn::Lanes(d)) {
      const WideProduct product = MultiplyWide(draws.At(i).Joined(), columns);
      const auto column = As<int64_t>(product.high);
      const auto indices = hn::GatherIndex(d, table_.indices.data(), column);
      const auto own = product.low < hn::GatherIndex(d, table_.limits.data(), column);
      Store(hn::IfThenElse(own, indices & hn::Set(d, UINT32_MAX), hn::ShiftRight<32>(indices)),
            values + i);
    }
    WriteIntegers(values, count, 0, bytes_, out);
  }

 private:
  AliasTable table_;
  size_t bytes_;
};

SamplerOr MakeCategorical(SamplerContext& context) {
  const DType dtype = context.dtype();
  TW_RETURN_IF_ERROR(context.RequireDType(dtype.is_integer(), "an integer dtype"));
  TW_ASSIGN_OR_RETURN(const Value* value, context.arguments().Get("weights"));
  const auto& weights = std::get<ParameterTensor>(*value);
  if (weights.shape().size() != 1) {
    return Invalid("categorical: weights has shape %s; give one flat list",
                   FormatShape(weights.shape()));
  }
  const absl::int128 most = std::min<absl::int128>(GreatestInteger(dtype), UINT32_MAX) + 1;
  if (weights.values().size() > most) {
    return Invalid("categorical: weights has %d values, but dtype %s can take %d; use a wider one",
                   weights.values().size(), dtype.name(), most);
  }
  TW_RETURN_IF_ERROR(context.CheckElements("weights", weights, kNotNegative));
  if (std::ranges::none_of(weights.values(), [](double weight) { return weight > 0; })) {
    return Invalid("categorical: weights has no value above 0; give at least one");
  }
  return std::make_unique<CategoricalSampler>(weights.values(), dtype);
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeCategorical);

SamplerOr NewCategoricalSampler(SamplerContext& context) {
  return HWY_DYNAMIC_DISPATCH(MakeCategorical)(context);
}

}  // namespace tensorwell::internal
#endif

#include <algorithm>
#include <cmath>

#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/rounded.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/draws-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

// Rounds floats to the nearest integer in [least, greatest].
template <class W>
class RoundedSampler final : public SamplerWrapper {
 public:
  RoundedSampler(std::unique_ptr<Sampler> floats, absl::int128 least, absl::int128 greatest,
                 DType dtype)
      : SamplerWrapper(std::move(floats), 1),
        least_(least),
        greatest_(greatest),
        bytes_(dtype.size()) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    using Bits = hwy::MakeUnsigned<W>;
    // Adding it to a value below a third of it leaves the nearest integer in the low bits.
    constexpr double kRounder = sizeof(W) == 4 ? 0x1.8p23 : 0x1.8p52;
    HWY_ALIGN W values[kTileScalars];
    inner().Sample(tile, reinterpret_cast<std::byte*>(values));
    const auto least = Splat<Vec<W>>(static_cast<double>(least_));
    const auto greatest = Splat<Vec<W>>(static_cast<double>(greatest_));
    HWY_ALIGN Bits integers[kTileScalars];
    for (size_t i = 0; i < PaddedScalars(tile); i += kLanesOf<W>) {
      const auto x = hn::Min(hn::Max(Load(values + i), least), greatest);
      Store(As<Bits>(x + kRounder) - As<Bits>(Splat<Vec<W>>(kRounder)), integers + i);
      if (sizeof(W) == 4 || HWY_LIKELY(hn::AllTrue(Tag<W>(), hn::Abs(x) < kRounder / 3))) continue;
      for (size_t j = i; j < i + kLanesOf<W>; ++j) {
        const auto whole =
            absl::int128(std::nearbyint(std::clamp<double>(values[j], -0x1p64, 0x1p64)));
        integers[j] = static_cast<Bits>(std::clamp(whole, least_, greatest_));
      }
    }
    WriteIntegers(integers, PaddedScalars(tile), 0, bytes_, out);
  }

 private:
  absl::int128 least_;
  absl::int128 greatest_;
  size_t bytes_;
};

SamplerOr MakeRounded(SamplerContext& context, SamplerOr (*make)(SamplerContext&)) {
  const DType dtype = context.dtype();
  if (context.scalar().is_real_float()) return make(context);
  TW_RETURN_IF_ERROR(context.RequireDType(dtype.is_integer(), "a numeric dtype"));
  SamplerContext floats = context.As(dtype.size() <= 2 ? DType::kFloat32 : DType::kFloat64);
  TW_ASSIGN_OR_RETURN(std::unique_ptr<Sampler> sampler, make(floats));
  absl::int128 least = LeastInteger(dtype);
  absl::int128 greatest = GreatestInteger(dtype);
  if (context.arguments().Has("low")) {
    TW_ASSIGN_OR_RETURN(const double low, context.arguments().Real("low"));
    TW_ASSIGN_OR_RETURN(const double high, context.arguments().Real("high"));
    least = std::max(least, absl::int128(std::ceil(std::clamp(low, -0x1p64, 0x1p64))));
    greatest = std::min(greatest, absl::int128(std::floor(std::clamp(high, -0x1p64, 0x1p64))));
    if (least > greatest) return context.RefuseEmptyRange(low, high, ']');
  }
  return ForWorkingType<RoundedSampler>(floats, std::move(sampler), least, greatest, dtype);
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeRounded);

SamplerOr NewRoundedSampler(SamplerContext& context, SamplerOr (*make)(SamplerContext&)) {
  return HWY_DYNAMIC_DISPATCH(MakeRounded)(context, make);
}

}  // namespace tensorwell::internal
#endif

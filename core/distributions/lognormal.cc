#include <algorithm>
#include <vector>

#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/kernel/math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/lognormal.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/draws-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

template <class W>
class LognormalSampler final : public SamplerWrapper {
 public:
  LognormalSampler(std::unique_ptr<Sampler> normal, DType dtype)
      : SamplerWrapper(std::move(normal), 10), range_(FloatRange::Finite(dtype)) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    HWY_ALIGN W normals[kTileScalars];
    inner().Sample(tile, reinterpret_cast<std::byte*>(normals));
    HWY_ALIGN double values[kTileScalars];
    Tabulate(PaddedScalars(tile), values,
             [&](size_t i) TW_INLINE_LAMBDA { return Exp(LoadWidened<double>(normals + i)); });
    WriteFloats(values, PaddedScalars(tile), range_, out);
  }

 private:
  FloatRange range_;
};

SamplerOr MakeLognormal(SamplerContext& context) {
  SamplerContext working =
      context.dtype().size() < sizeof(float) ? context.As(DType::kFloat32) : context;
  TW_ASSIGN_OR_RETURN(std::unique_ptr<Sampler> normal, NewNormalSampler(working));
  return ForWorkingType<LognormalSampler>(context, std::move(normal), context.scalar());
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeLognormal);

namespace {

constexpr Parameter kLognormalParameters[] = {
    {"mean", Parameter::kRealOrTensor, Parameter::kPositional, "0", {"loc"}},
    {"stddev", Parameter::kRealOrTensor, Parameter::kPositional, "1", {"sigma", "std", "scale"}},
};

Magnitude LognormalMagnitude(const Call& call) {
  const auto* means = std::get_if<ParameterTensor>(call.Find("mean"));
  const bool listed = means != nullptr && !means->values().empty();
  return math::Exp((listed ? std::ranges::max(means->values()) : RealOr(call, "mean", 0)) +
                   kNormalTail * GreatestFinite(call, "stddev"));
}

}  // namespace

extern constexpr DistributionRow kLognormalDistribution = {
    .name = "lognormal",
    .parameters = kLognormalParameters,
    .summary = "The exponential of a Gaussian.",
    .make =
        [](SamplerContext& context) {
          return NewRoundedSampler(context, HWY_DYNAMIC_DISPATCH(MakeLognormal));
        },
    .uses_counters = true,
    .magnitude = LognormalMagnitude,
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

}  // namespace tensorwell::internal
#endif

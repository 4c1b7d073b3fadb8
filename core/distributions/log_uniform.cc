#include <algorithm>

#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/kernel/math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/log_uniform.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/draws-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

class LogUniformSampler final : public Sampler {
 public:
  // A ratio keeps the digits of a narrow range, and logarithms keep a wide one from overflowing.
  LogUniformSampler(double low, double high, const FloatRange& range) : Sampler(10), range_(range) {
    if (high / low <= 0x1p512) {
      factor_ = low;
      span_ = math::Log(high / low);
    } else {
      origin_ = math::Log(low);
      span_ = math::Log(high) - origin_;
    }
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    const size_t count = PaddedScalars(tile);
    const TileDraws<double> draws(planes(), 0, tile);
    HWY_ALIGN double values[kTileScalars];
    Tabulate(count, values, [&](size_t i) TW_INLINE_LAMBDA {
      return factor_ * Exp(origin_ + Unit(draws.At(i)) * span_);
    });
    WriteFloats(values, count, range_, out);
  }

 private:
  FloatRange range_;
  double factor_ = 1;
  double origin_ = 0;
  double span_ = 0;
};

SamplerOr MakeLogUniform(SamplerContext& context) {
  TW_RETURN_IF_ERROR(context.RequireFloatDType());
  TW_ASSIGN_OR_RETURN(const double low, context.Real("low", kPositive));
  TW_ASSIGN_OR_RETURN(const double high, context.Real("high", kPositive));
  TW_ASSIGN_OR_RETURN(const FloatRange range, context.HalfOpenRange(low, high));
  return std::make_unique<LogUniformSampler>(context.Round(low), context.Round(high), range);
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeLogUniform);

constexpr Parameter kLogUniformParameters[] = {{"low", Parameter::kReal},
                                               {"high", Parameter::kReal}};

extern constexpr DistributionRow kLogUniformDistribution = {
    .name = "log_uniform",
    .parameters = kLogUniformParameters,
    .summary = "Even over decades, on [low, high).",
    .make = [](SamplerContext& context) { return HWY_DYNAMIC_DISPATCH(MakeLogUniform)(context); },
    .uses_counters = true,
    .magnitude = [](const Call& call) -> Magnitude {
      return std::max(GreatestFinite(call, "low"), GreatestFinite(call, "high"));
    },
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

}  // namespace tensorwell::internal
#endif

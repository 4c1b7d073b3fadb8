#include "tensorwell/core/math/math.h"
#include "tensorwell/core/samplers/distributions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/samplers/log_uniform.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/samplers/draws-inl.h"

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

SamplerOr MakeLogUniform(Request& request) {
  TW_RETURN_IF_ERROR(request.RequireFloatDType());
  TW_ASSIGN_OR_RETURN(const double low, request.Real("low", kPositive));
  TW_ASSIGN_OR_RETURN(const double high, request.Real("high", kPositive));
  TW_ASSIGN_OR_RETURN(const FloatRange range, request.HalfOpenRange(low, high));
  return std::make_unique<LogUniformSampler>(request.Round(low), request.Round(high), range);
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeLogUniform);

constexpr Parameter kParameters[] = {
    {.name = "low", .kind = Parameter::kReal},
    {.name = "high", .kind = Parameter::kReal},
};
constinit const DistributionEntry kLogUniform = {
    {"log_uniform", kParameters, "Even over decades, on [low, high)."},
    [](Request& request) { return HWY_DYNAMIC_DISPATCH(MakeLogUniform)(request); }};

}  // namespace tensorwell::internal
#endif

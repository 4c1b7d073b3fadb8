#include <algorithm>
#include <cmath>

#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/kernel/math.h"
#include "tensorwell/core/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/exponential.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/draws-inl.h"
#include "tensorwell/core/status.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

class ExponentialSampler final : public Sampler {
 public:
  // `range` is empty for an integer dtype.
  ExponentialSampler(double rate, double max, DType dtype, std::optional<FloatRange> range)
      : Sampler(14), law_(rate, max), max_(max), dtype_(dtype), range_(range) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    using V = Vec<double>;
    const size_t count = PaddedScalars(tile);
    const TileDraws<double> draws(planes(), 0, tile);
    HWY_ALIGN double values[kTileScalars];
    Tabulate(count, values,
             [&](size_t i) TW_INLINE_LAMBDA { return law_.Quantile(Unit(draws.At(i))); });
    if (range_) return WriteFloats(values, count, *range_, out);
    for (size_t i = 0; i < count; i += kLanesOf<double>) {
      Store(hn::Min(hn::Max(hn::Ceil(Load(values + i)), Splat<V>(1)), Splat<V>(max_)), values + i);
    }
    WriteCounts(values, count, dtype_, out);
  }

 private:
  CutExponential law_;
  double max_;
  DType dtype_;
  std::optional<FloatRange> range_;
};

absl::StatusOr<double> ReadRate(SamplerContext& context) {
  Arguments& arguments = context.arguments();
  const bool by_percentile = arguments.Has("percentile") || arguments.Has("value");
  if (!by_percentile && !arguments.Has("scale")) return context.Real("rate", kPositive, 1);
  if (arguments.Has("rate") || (by_percentile && arguments.Has("scale"))) {
    return Invalid("exponential: %s for %s; give one or the other, not both",
                   by_percentile ? "percentile and value stand" : "scale stands",
                   arguments.Has("rate") ? "rate" : "scale");
  }
  double standard = 1;  // What the given length would be at a rate of 1.
  if (by_percentile) {
    constexpr Domain kShare{0x1p-1074, 1 - 0x1p-53, "it must be above 0 and below 1, such as 0.9"};
    TW_ASSIGN_OR_RETURN(const double percentile, context.Real("percentile", kShare));
    standard = -math::Log1p(-percentile);
  }
  const std::string_view name = by_percentile ? "value" : "scale";
  TW_ASSIGN_OR_RETURN(const double length, context.Real(name, kPositive));
  const double rate = standard / length;
  if (!kPositive.Contains(context.Round(rate))) {
    return arguments.Refuse(name, length, "the rate for that is out of range; move it towards 1");
  }
  return rate;
}

SamplerOr MakeExponential(SamplerContext& context) {
  const DType dtype = context.dtype();
  Arguments& arguments = context.arguments();
  TW_RETURN_IF_ERROR(context.RequireDType(dtype.is_integer() || context.scalar().is_real_float(),
                                          "an integer, float or complex dtype"));
  TW_ASSIGN_OR_RETURN(const double rate, ReadRate(context));
  double max = kInfinity;
  if (arguments.Has("max")) {
    TW_ASSIGN_OR_RETURN(max, context.Real("max", {0x1p-1074, kInfinity, "it must be above 0"}));
    if (max == kInfinity) arguments.Remove("max");
  }
  if (!dtype.is_integer()) {
    return std::make_unique<ExponentialSampler>(context.Round(rate), context.Round(max), dtype,
                                                FloatRange::Closed(context.scalar(), 0, max));
  }
  const absl::int128 greatest = GreatestInteger(dtype);
  if (max < 1 || (max != kInfinity && std::floor(max) > Number(greatest).ToDouble())) {
    return arguments.Refuse("max", max,
                            FormatText("for %s it must be from 1 to %d", dtype.name(), greatest));
  }
  return std::make_unique<ExponentialSampler>(rate, std::floor(max), dtype, std::nullopt);
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeExponential);

namespace {

constexpr Parameter kExponentialParameters[] = {
    {"rate", Parameter::kReal, Parameter::kPositional, "1", {"lambd"}},
    {"max", Parameter::kReal, Parameter::kPositional, "inf"},
    {"percentile", Parameter::kReal, Parameter::kNamed, "none"},
    {"value", Parameter::kReal, Parameter::kNamed, "none"},
    {"scale", Parameter::kReal, Parameter::kNamed, "none"},
};

Magnitude ExponentialMagnitude(const Call& call) {
  constexpr double kTail = 36.8;  // Where the tail ends at a rate of 1.
  const double scale = GreatestFinite(call, "scale");
  const double rate = scale > 0 ? 1 / scale : GreatestFinite(call, "rate");
  return rate > 0 ? Magnitude(std::min(RealOr(call, "max", HUGE_VAL), kTail / rate)) : std::nullopt;
}

}  // namespace

extern constexpr DistributionRow kExponentialDistribution = {
    .name = "exponential",
    .parameters = kExponentialParameters,
    .summary = "Exponential, cut off at max. Integers are rounded up: a way to draw sizes.",
    .make = [](SamplerContext& context) { return HWY_DYNAMIC_DISPATCH(MakeExponential)(context); },
    .uses_counters = true,
    .magnitude = ExponentialMagnitude,
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

}  // namespace tensorwell::internal
#endif

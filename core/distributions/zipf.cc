#include <cmath>

#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/kernel/math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/zipf.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/draws-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

using V = Vec<double>;

// A draw's 53 bits then still tell neighbouring counts apart.
constexpr double kGreatestCount = 1e12;

// Proposes floor(x), for x with the density x^-a on [1, max + 1). That gives k too little weight by
// a factor that is greatest at k = 1.
class ZipfSampler final : public Sampler {
 public:
  ZipfSampler(double a, double max, DType dtype)
      : Sampler(70),
        power_(1 - a),
        max_(max),
        log_end_(math::Log(max + 1)),
        logarithm_(std::abs(power_), log_end_),
        dtype_(dtype) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    HWY_ALIGN double counts[kTileScalars];
    SampleByRejection<double>(
        planes(), DrawSchedule<double>(0, 2, 2), tile, nullptr,
        [&](Try<double>& attempt) HWY_ATTR { TryCounts(attempt); }, counts);
    WriteCounts(counts, PaddedScalars(tile), dtype_, out);
  }

 private:
  // The proposal's mass at k, over k^-a. `log_step` is log1p(1 / k).
  HWY_INLINE V Share(V k, V log_step) const {
    return power_ == 0 ? k * log_step : k * Expm1(power_ * log_step) / power_;
  }

  // Each pass is a short chain, so that the CPU can overlap many vectors.
  void TryCounts(Try<double>& attempt) const {
    double* const counts = attempt.values;
    Tabulate(attempt.count, counts, [&](size_t i) TW_INLINE_LAMBDA {
      const V y = logarithm_.Quantile(Unit(LoadDraw<double>(attempt.words, 0, i)));
      return power_ > 0 ? log_end_ - y : y;
    });
    Tabulate(attempt.count, counts, [&](size_t i) TW_INLINE_LAMBDA {
      return hn::Min(hn::Max(hn::Floor(Exp(Load(counts + i))), Splat<V>(1)), Splat<V>(max_));
    });
    HWY_ALIGN double log_steps[kTileScalars];
    Tabulate(attempt.count, log_steps,
             [&](size_t i) TW_INLINE_LAMBDA { return Log1p(1.0 / Load(counts + i)); });
    const V least_share = Share(Splat<V>(1), Log1p(Splat<V>(1)));
    for (size_t i = 0; i < attempt.count; i += kLanesOf<double>) {
      const V share = Share(Load(counts + i), Load(log_steps + i));
      Reject(least_share < Positive(LoadDraw<double>(attempt.words, 1, i)) * share, i, attempt);
    }
  }

  double power_;
  double max_;
  double log_end_;
  CutExponential logarithm_;  // Of x, measured from the end where its density is greater.
  DType dtype_;
};

SamplerOr MakeZipf(SamplerContext& context) {
  TW_ASSIGN_OR_RETURN(const double greatest, context.GreatestCount(kGreatestCount));
  context.KeepFloat64Parameters();
  TW_ASSIGN_OR_RETURN(const double a, context.Real("a", kNotNegative));
  TW_ASSIGN_OR_RETURN(const absl::int128 max,
                      context.arguments().Integer("max", 1, absl::int128(greatest)));
  return std::make_unique<ZipfSampler>(a, static_cast<double>(max), context.dtype());
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeZipf);

constexpr Parameter kZipfParameters[] = {
    {"a", Parameter::kReal}, {"max", Parameter::kExact, Parameter::kPositional, "", {"n"}}};

extern constexpr DistributionRow kZipfDistribution = {
    .name = "zipf",
    .parameters = kZipfParameters,
    .summary = "k from 1 to max, with probability in proportion to k^-a.",
    .make = [](SamplerContext& context) { return HWY_DYNAMIC_DISPATCH(MakeZipf)(context); },
    .uses_counters = true,
    .magnitude = [](const Call& call) -> Magnitude { return GreatestFinite(call, "max"); },
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

}  // namespace tensorwell::internal
#endif

#include <algorithm>
#include <cmath>

#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/kernel/math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/binomial.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/draws-inl.h"
#include "tensorwell/core/distributions/stirling-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

using V = Vec<double>;

// As for a Poisson rate.
constexpr double kGreatestTrials = 1e15;
constexpr double kLeastRejectionMean = 10;

// The rarer outcome's count, whose probability p is at most 1/2, by walking up the CDF.
class Inversion {
 public:
  Inversion(double n, double p) {
    double term = math::Exp(n * math::Log1p(-p));
    double sum = term;
    for (double k = 0; term > 0x1p-64 && k < n;) {
      sums_.push_back(sum);
      k += 1;
      term *= (n - k + 1) * (p / (1 - p)) / k;
      sum += term;
    }
  }

  void Draw(const Planes& planes, const Tile& tile, double* counts) const {
    const TileDraws<double> draws(planes, 0, tile);
    for (size_t i = 0; i < PaddedScalars(tile); i += kLanesOf<double>) {
      const V u = Unit(draws.At(i));
      V count = Splat<V>(0);
      for (const double sum : sums_) {
        if (hn::AllTrue(Tag<double>(), u < sum)) break;
        count = count + hn::IfThenZeroElse(u < sum, Splat<V>(1));
      }
      Store(count, counts + i);
    }
  }

 private:
  std::vector<double> sums_;
};

// The same by Hoermann's BTRS, from "The generation of binomial random variates". The law's
// logarithm is taken relative to the mode, so that nothing large cancels.
class Rejection {
 public:
  Rejection(double n, double p)
      : n_(n),
        spread_(std::sqrt(n * p * (1 - p))),
        b_(1.15 + 2.53 * spread_),
        a_(0.0248 * b_ - 0.0873 + 0.01 * p),
        height_((2.83 + 5.1 / b_) * spread_),
        mode_(std::floor((n + 1) * p)),
        shift_((n * p - mode_) + 0.5),
        below_(mode_ + 1),
        above_(n - mode_ + 1),
        slope_(math::Log(p * above_ / ((1 - p) * below_))),
        base_(hn::GetLane(StirlingError(Splat<V>(below_)) + StirlingError(Splat<V>(above_)))) {}

  void Draw(const Planes& planes, const Tile& tile, double* counts) const {
    SampleByRejection<double>(
        planes, DrawSchedule<double>(0, 2, 2), tile, nullptr,
        [&](Try<double>& attempt) HWY_ATTR { TryHat(attempt); }, counts);
  }

 private:
  // Each pass is a short chain, so that the CPU can overlap many vectors.
  void TryHat(Try<double>& attempt) const {
    HWY_ALIGN double scratch[kTileScalars];
    for (size_t i = 0; i < attempt.count; i += kLanesOf<double>) {
      const V u = Unit(LoadDraw<double>(attempt.words, 0, i)) - 0.5;
      const V r = 1.0 / (0.5 - hn::Abs(u));
      const V ar = a_ * r;
      const V k = mode_ + hn::Floor((2.0 * ar + b_) * u + shift_);
      const auto outside = hn::Or(k < 0.0, n_ < k);
      Reject(outside, i, attempt);
      Store(hn::IfThenZeroElse(outside, k), attempt.values + i);
      Store(Positive(LoadDraw<double>(attempt.words, 1, i)) * height_ / (ar * r + b_), scratch + i);
    }
    for (size_t i = 0; i < attempt.count; i += kLanesOf<double>) {
      const V d = Load(attempt.values + i) - mode_;
      Store(
          Log(Load(scratch + i)) + (StirlingError(below_ + d) + StirlingError(above_ - d)) - base_,
          scratch + i);
    }
    for (size_t i = 0; i < attempt.count; i += kLanesOf<double>) {
      const V d = Load(attempt.values + i) - mode_;
      const V log_law = d * slope_ - (below_ + d - 0.5) * Log1p(d * (1 / below_)) -
                        (above_ - d - 0.5) * Log1p(d * (-1 / above_));
      Reject(hn::Not(Load(scratch + i) < log_law), i, attempt);
    }
  }

  double n_, spread_, b_, a_, height_, mode_, shift_, below_, above_, slope_, base_;
};

template <class Method>
class BinomialSampler final : public Sampler {
 public:
  BinomialSampler(double n, double p, DType dtype)
      : Sampler(std::is_same_v<Method, Inversion> ? 20 : 70),
        method_(n, std::min(p, 1 - p)),
        n_(n),
        counts_failures_(p > 0.5),
        dtype_(dtype) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    HWY_ALIGN double counts[kTileScalars];
    method_.Draw(planes(), tile, counts);
    for (size_t i = 0; counts_failures_ && i < PaddedScalars(tile); i += kLanesOf<double>) {
      Store(n_ - Load(counts + i), counts + i);
    }
    WriteCounts(counts, PaddedScalars(tile), dtype_, out);
  }

 private:
  Method method_;
  double n_;
  bool counts_failures_;
  DType dtype_;
};

SamplerOr MakeBinomial(SamplerContext& context) {
  TW_ASSIGN_OR_RETURN(const double greatest, context.GreatestCount(kGreatestTrials));
  TW_ASSIGN_OR_RETURN(const absl::int128 trials,
                      context.arguments().Integer("n", 0, absl::int128(greatest)));
  TW_ASSIGN_OR_RETURN(const double p, context.Real("p", kProbability));
  const auto n = static_cast<double>(trials);
  if (n * std::min(p, 1 - p) < kLeastRejectionMean) {
    return std::make_unique<BinomialSampler<Inversion>>(n, p, context.dtype());
  }
  return std::make_unique<BinomialSampler<Rejection>>(n, p, context.dtype());
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeBinomial);

namespace {

constexpr Parameter kBinomialParameters[] = {
    {"n", Parameter::kExact, Parameter::kPositional, "", {"total_count"}},
    {"p", Parameter::kReal, Parameter::kPositional, "", {"probs"}},
};

Magnitude BinomialMagnitude(const Call& call) {
  const double trials = GreatestFinite(call, "n");
  const double mean = trials * GreatestFinite(call, "p");
  return std::min(trials, mean + kNormalTail * (std::sqrt(mean) + 2));
}

}  // namespace

extern constexpr DistributionRow kBinomialDistribution = {
    .name = "binomial",
    .parameters = kBinomialParameters,
    .summary = "Successes in n trials.",
    .make = [](SamplerContext& context) { return HWY_DYNAMIC_DISPATCH(MakeBinomial)(context); },
    .uses_counters = true,
    .magnitude = BinomialMagnitude,
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

}  // namespace tensorwell::internal
#endif

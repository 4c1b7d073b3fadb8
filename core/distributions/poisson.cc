#include "tensorwell/core/distributions/distributions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/poisson.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/draws-inl.h"
#include "tensorwell/core/distributions/stirling-inl.h"
#include "tensorwell/core/status.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

using V = Vec<double>;

// Every count is then a double, and the test below still has seven good digits.
constexpr double kGreatestRate = 1e15;

// Rates below this are sampled by inversion.
constexpr double kLeastRejectionRate = 10;

// Walks up the CDF. Rounding could leave the sum for ever below u, so it also stops where the terms
// have vanished.
HWY_INLINE V Invert(V rate, V zero_mass, V u) {
  const Tag<double> d;
  V term = zero_mass;
  V sum = term;
  V count = hn::Zero(d);
  auto going = hn::Not(u < sum);
  for (int k = 1; !hn::AllFalse(d, going); ++k) {
    count = count + hn::IfThenElseZero(going, Splat<V>(1));
    term = term * (rate * (1.0 / k));
    sum = sum + term;
    going = hn::And(going, hn::AndNot(u < sum, 0x1p-64 < term));
  }
  return count;
}

// Hoermann's PTRS, from "The transformed rejection method for generating Poisson random variables".
struct Hat {
  V rate, inverse_rate, whole, shift, a, b, height;

  static HWY_INLINE Hat For(V rate) {
    const V b = 0.931 + 2.53 * hn::Sqrt(rate);
    const V whole = hn::Floor(rate);
    // The paper's 1.1239 leaves the hat up to 0.6% below the law, for rates near 14.
    return {rate,
            1.0 / rate,
            whole,
            (rate - whole) + 0.43,
            0.02483 * b - 0.059,
            b,
            1.136 + 1.1328 / (b - 3.4)};
  }
};

// The law's logarithm is written with Stirling's formula, so that nothing large cancels. Each pass
// is a short chain, so that the CPU can overlap many vectors.
void TryHat(V rate, Try<double>& attempt) {
  constexpr double kTwoPi = 0x1.921fb54442d18p+2;
  constexpr size_t kLanes = kLanesOf<double>;
  HWY_ALIGN double scratch[kTileScalars];
  const auto hat_for = [](V any) HWY_ATTR {
    return Hat::For(hn::Max(any, Splat<V>(kLeastRejectionRate)));
  };
  Hat hat = hat_for(rate);
  for (size_t i = 0; i < attempt.count; i += kLanes) {
    if (attempt.parameter != nullptr) hat = hat_for(Load(attempt.parameter + i));
    const V u = Unit(LoadDraw<double>(attempt.words, 0, i)) - 0.5;
    const V r = 1.0 / (0.5 - hn::Abs(u));
    const V ar = hat.a * r;
    const V k = hat.whole + hn::Floor((2.0 * ar + hat.b) * u + hat.shift);
    const V y = Positive(LoadDraw<double>(attempt.words, 1, i)) * hat.height / (ar * r + hat.b);
    Store(k, attempt.values + i);
    Store((y * y) * (kTwoPi * (k + 1.0)), scratch + i);
  }
  for (size_t i = 0; i < attempt.count; i += kLanes) {
    const V n = hn::Max(Load(attempt.values + i), Splat<V>(0)) + 1.0;
    Store(0.5 * Log(Load(scratch + i)) + StirlingError(n), scratch + i);
  }
  for (size_t i = 0; i < attempt.count; i += kLanes) {
    if (attempt.parameter != nullptr) {
      rate = Load(attempt.parameter + i);
      hat = hat_for(rate);
    }
    const V k = Load(attempt.values + i);
    const V excess = (k + 1.0) - hat.rate;
    const V log_law = excess - k * Log1p(excess * hat.inverse_rate);
    const auto accepted = hn::AndNot(k < 0.0, Load(scratch + i) < log_law);
    Store(hn::Max(k, Splat<V>(0)), attempt.values + i);
    Reject(hn::Not(hn::Or(accepted, rate < kLeastRejectionRate)), i, attempt);
  }
}

// Replaces the values where the rate is small. Those are never rejected.
void InvertSmallRates(V rate, Try<double>& attempt) {
  V zero_mass = Exp(hn::Neg(rate));
  for (size_t i = 0; i < attempt.count; i += kLanesOf<double>) {
    V u = Unit(LoadDraw<double>(attempt.words, 0, i));
    if (attempt.parameter == nullptr) {
      Store(Invert(rate, zero_mass, u), attempt.values + i);
      continue;
    }
    rate = Load(attempt.parameter + i);
    const auto small = rate < kLeastRejectionRate;
    rate = hn::IfThenElseZero(small, rate);
    zero_mass = Exp(hn::Neg(rate));
    Store(hn::IfThenElse(small, Invert(rate, zero_mass, u), Load(attempt.values + i)),
          attempt.values + i);
  }
}

class PoissonSampler final : public Sampler {
 public:
  PoissonSampler(Broadcast rate, DType dtype)
      : Sampler(rate.varies() ? 120 : 45), rate_(std::move(rate)), dtype_(dtype) {
    DependOn(rate_.operand());
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    const TileParameter<double> rate(rate_, tile);
    const bool any_small = rate_.least() < kLeastRejectionRate;
    const bool any_large = !any_small || rate_.varies();
    HWY_ALIGN double values[kTileScalars];
    SampleByRejection<double>(
        planes(), DrawSchedule<double>(0, any_large ? 2 : 1, 2), tile, rate.varying(),
        [&](Try<double>& attempt) HWY_ATTR {
          if (any_large) TryHat(rate.At(0), attempt);
          if (any_small) InvertSmallRates(rate.At(0), attempt);
        },
        values);
    WriteCounts(values, PaddedScalars(tile), dtype_, out);
  }

 private:
  Broadcast rate_;
  DType dtype_;
};

SamplerOr MakePoisson(SamplerContext& context) {
  const DType dtype = context.dtype();
  TW_ASSIGN_OR_RETURN(const double greatest, context.GreatestCount(kGreatestRate));
  context.KeepFloat64Parameters();
  const std::string requirement =
      FormatText("for %s it must be from 0 to %.10g", dtype.name(), greatest);
  TW_ASSIGN_OR_RETURN(Broadcast rate, context.PerElement("rate", {0, greatest, requirement}));
  return std::make_unique<PoissonSampler>(std::move(rate), dtype);
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakePoisson);

constexpr Parameter kPoissonParameters[] = {
    {"rate", Parameter::kRealOrTensor, Parameter::kPositional, "", {"lam"}}};

extern constexpr DistributionRow kPoissonDistribution = {
    .name = "poisson",
    .parameters = kPoissonParameters,
    .summary = "Poisson counts.",
    .make = [](SamplerContext& context) { return HWY_DYNAMIC_DISPATCH(MakePoisson)(context); },
    .uses_counters = true,
    .magnitude = nullptr,
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

}  // namespace tensorwell::internal
#endif

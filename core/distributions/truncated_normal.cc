#include <algorithm>
#include <cmath>
#include <limits>

#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/truncated_normal.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/draws-inl.h"
#include "tensorwell/core/distributions/exponential-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

// Rejection from one of the three proposals in Robert, "Simulation of truncated normal variables".
// Whatever the bounds, the one chosen is accepted about half the time or more.

// origin + step * z, also where only the product overflows.
template <class V>
HWY_INLINE V Move(V origin, V step, V z) {
  const V x = origin + step * z;
  const auto overflowed = Splat<V>(std::numeric_limits<hn::TFromV<V>>::max()) < hn::Abs(x);
  if (HWY_LIKELY(hn::AllFalse(hn::DFromV<V>(), overflowed))) return x;
  return hn::IfThenElse(overflowed, 2.0 * (origin * 0.5 + (step * 0.5) * z), x);
}

// For bounds around the mean, and far enough apart: normals, until one falls inside.
template <class W>
class WideSampler final : public Sampler {
 public:
  WideSampler(double mean, double stddev, double a, double b, const FloatRange& range)
      : Sampler(14 * kWordsPerDraw<W>), mean_(mean), stddev_(stddev), a_(a), b_(b), range_(range) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    HWY_ALIGN W values[kTileScalars];
    SampleByRejection<W>(
        planes(), DrawSchedule<W>(0, 2, 2), tile, nullptr,
        [&](Try<W>& attempt) HWY_ATTR { TryNormals(attempt); }, values);
    WriteFloats(values, PaddedScalars(tile), range_, out);
  }

 private:
  void TryNormals(Try<W>& attempt) const {
    using V = Vec<W>;
    const V mean = Splat<V>(mean_), stddev = Splat<V>(stddev_);
    const V a = Splat<V>(a_), b = Splat<V>(b_);
    StandardNormals(attempt.words, attempt.count, attempt.values);
    for (size_t i = 0; i < attempt.count; i += kLanesOf<W>) {
      const V z = Load(attempt.values + i);
      Store(Move(mean, stddev, z), attempt.values + i);
      Reject(hn::Or(z < a, b < z), i, attempt);
    }
  }

  double mean_;
  double stddev_;
  double a_;  // The bounds, in standard deviations from the mean.
  double b_;
  FloatRange range_;
};

// For a tail or a narrow band: an exponential or flat distance from the nearer bound. Measuring
// from there, not from the mean, keeps every digit however far out it lies.
class EdgeSampler final : public Sampler {
 public:
  // The proposal is accepted most readily at the distance `peak`.
  EdgeSampler(double edge, double step, CutExponential distance, double peak,
              const FloatRange& range)
      : Sampler(50), edge_(edge), step_(step), distance_(distance), peak_(peak), range_(range) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    HWY_ALIGN double values[kTileScalars];
    SampleByRejection<double>(
        planes(), DrawSchedule<double>(0, 2, 2), tile, nullptr,
        [&](Try<double>& attempt) HWY_ATTR { TryDistances(attempt); }, values);
    WriteFloats(values, PaddedScalars(tile), range_, out);
  }

 private:
  void TryDistances(Try<double>& attempt) const {
    const auto edge = Splat<Vec<double>>(edge_);
    const auto step = Splat<Vec<double>>(step_);
    for (size_t i = 0; i < attempt.count; i += kLanesOf<double>) {
      const auto distance = distance_.Quantile(Unit(LoadDraw<double>(attempt.words, 0, i)));
      const auto miss = distance - peak_;
      Store(Move(edge, step, distance), attempt.values + i);
      Reject(-0.5 * (miss * miss) < Log(Positive(LoadDraw<double>(attempt.words, 1, i))), i,
             attempt);
    }
  }

  double edge_;
  double step_;
  CutExponential distance_;
  double peak_;
  FloatRange range_;
};

// (x - y) / stddev, also where the difference overflows.
double Deviations(double x, double y, double stddev) {
  return std::isinf(x - y) ? (x / 2 - y / 2) / stddev * 2 : (x - y) / stddev;
}

std::unique_ptr<Sampler> ChooseProposal(const SamplerContext& context, double mean, double stddev,
                                        double low, double high, const FloatRange& range) {
  const double a = stddev == 0 ? -kInfinity : Deviations(low, mean, stddev);
  const double b = stddev == 0 ? kInfinity : Deviations(high, mean, stddev);
  const double width = stddev == 0 ? kInfinity : Deviations(high, low, stddev);
  if (a <= 0 && b >= 0) {
    if (width < 2.5) {
      return std::make_unique<EdgeSampler>(low, stddev, CutExponential(0, width), -a, range);
    }
    // No normal reaches 16, and that much fits float32.
    return ForWorkingType<WideSampler>(context, mean, stddev, std::max(a, -16.0), std::min(b, 16.0),
                                       range);
  }
  const double gap = a > 0 ? a : -b;
  const double rate =
      gap < 0x1p500 ? (gap + std::sqrt(gap * gap + 4)) / 2 : std::min(gap, kGreatestDouble);
  return std::make_unique<EdgeSampler>(a > 0 ? low : high, a > 0 ? stddev : -stddev,
                                       CutExponential(rate, width), 1 / rate, range);
}

// The default bounds hold no value of the dtype, which is the fault of what they came from.
absl::Status RefuseMoments(SamplerContext& context, double mean, double stddev) {
  const std::string dtype = context.scalar().name();
  if (const double greatest = GreatestFloat(context.scalar()); std::abs(mean) > greatest) {
    return context.arguments().Refuse(
        "mean", mean,
        absl::StrFormat("%s reaches only %s; use less, or a wider dtype", dtype,
                        Number(greatest).ToString()));
  }
  return context.arguments().Refuse(
      "stddev", stddev,
      absl::StrFormat("no %s lies within 2 stddev of the mean, %s; raise it, or use constant",
                      dtype, Number(mean).ToString()));
}

SamplerOr MakeTruncatedNormal(SamplerContext& context) {
  constexpr Domain kBound{-kInfinity, kInfinity, "it must be a number, or infinite"};
  TW_ASSIGN_OR_RETURN(const double mean, context.Real("mean", kFinite, 0));
  TW_ASSIGN_OR_RETURN(const double stddev, context.Real("stddev", kNotNegative, 1));
  const bool has_low = context.arguments().Has("low");
  const bool has_high = context.arguments().Has("high");
  const auto bound = [&](std::string_view name, bool given, double deviations) {
    absl::StatusOr<double> value = context.Real(name, kBound, mean + deviations * stddev);
    if (value.ok() || given) return value;
    return absl::StatusOr<double>(context.arguments().Refuse(
        "stddev", stddev,
        absl::StrFormat("the default %s, 2 stddev from the mean, then overflows float32; use less, "
                        "or give %s",
                        name, name)));
  };
  TW_ASSIGN_OR_RETURN(const double low, bound("low", has_low, -2));
  TW_ASSIGN_OR_RETURN(const double high, bound("high", has_high, 2));
  const std::optional<FloatRange> range = FloatRange::Closed(context.scalar(), low, high);
  if (!range && !has_low && !has_high) return RefuseMoments(context, mean, stddev);
  if (!range) {
    absl::Status empty = context.RefuseEmptyRange(low, high, ']');
    if (has_low && has_high) return empty;
    return Invalid("%s (left out, %s 2*stddev)", empty.message(),
                   has_low ? "high is mean +" : "low is mean -");
  }
  if (stddev == 0 && (mean < low || mean > high)) {
    return context.arguments().Refuse("mean", mean, "with stddev 0 it must be from low to high");
  }
  return ChooseProposal(context, context.Round(mean), context.Round(stddev), context.Round(low),
                        context.Round(high), *range);
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeTruncatedNormal);

SamplerOr NewTruncatedNormalSampler(SamplerContext& context) {
  return HWY_DYNAMIC_DISPATCH(MakeTruncatedNormal)(context);
}

}  // namespace tensorwell::internal
#endif

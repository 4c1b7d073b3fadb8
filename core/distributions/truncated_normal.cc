#include <algorithm>
#include <cmath>

#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/truncated_normal.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/draws-inl.h"
#include "tensorwell/core/status.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

template <class W>
class WideSampler final : public Sampler {
 public:
  WideSampler(const Proposal& proposal, const FloatRange& range)
      : Sampler(14 * kWordsPerDraw<W>), proposal_(proposal), range_(range) {}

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
    const V mean = Splat<V>(proposal_.origin), stddev = Splat<V>(proposal_.step);
    const V a = Splat<V>(proposal_.a), b = Splat<V>(proposal_.b);
    StandardNormals(attempt.words, attempt.count, attempt.values);
    for (size_t i = 0; i < attempt.count; i += kLanesOf<W>) {
      const V z = Load(attempt.values + i);
      Store(Move(mean, stddev, z), attempt.values + i);
      Reject(hn::Or(z < a, b < z), i, attempt);
    }
  }

  Proposal proposal_;
  FloatRange range_;
};

class EdgeSampler final : public Sampler {
 public:
  EdgeSampler(const Proposal& proposal, const FloatRange& range)
      : Sampler(50), proposal_(proposal), distance_(proposal.rate, proposal.width), range_(range) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    HWY_ALIGN double values[kTileScalars];
    SampleByRejection<double>(
        planes(), DrawSchedule<double>(0, 2, 2), tile, nullptr,
        [&](Try<double>& attempt) HWY_ATTR { TryDistances(attempt); }, values);
    WriteFloats(values, PaddedScalars(tile), range_, out);
  }

 private:
  void TryDistances(Try<double>& attempt) const {
    const auto edge = Splat<Vec<double>>(proposal_.origin);
    const auto step = Splat<Vec<double>>(proposal_.step);
    for (size_t i = 0; i < attempt.count; i += kLanesOf<double>) {
      const auto distance = distance_.Quantile(Unit(LoadDraw<double>(attempt.words, 0, i)));
      Store(Move(edge, step, distance), attempt.values + i);
      Reject(RejectsDistance(distance, proposal_.peak, LoadDraw<double>(attempt.words, 1, i)), i,
             attempt);
    }
  }

  Proposal proposal_;
  CutExponential distance_;
  FloatRange range_;
};

// The default bounds hold no value of the dtype, which is the fault of what they came from.
absl::Status RefuseMoments(SamplerContext& context, double mean, double stddev) {
  const std::string dtype = context.scalar().name();
  if (const double greatest = GreatestFloat(context.scalar()); std::abs(mean) > greatest) {
    return context.arguments().Refuse("mean", mean,
                                      FormatText("%s reaches only %s; use less, or a wider dtype",
                                                 dtype, Number(greatest).ToString()));
  }
  return context.arguments().Refuse(
      "stddev", stddev,
      FormatText("no %s lies within 2 stddev of the mean, %s; raise it, or use constant", dtype,
                 Number(mean).ToString()));
}

SamplerOr MakeTruncatedNormal(SamplerContext& context) {
  constexpr Domain kBound{-kInfinity, kInfinity, "it must be a number, or infinite"};
  TW_ASSIGN_OR_RETURN(const double mean, context.Real("mean", kFinite, 0));
  TW_ASSIGN_OR_RETURN(const double stddev, context.Real("stddev", kNotNegative, 1));
  const bool has_low = context.arguments().Has("low");
  const bool has_high = context.arguments().Has("high");
  const auto bound = [&](std::string_view name, bool given, double side) {
    absl::StatusOr<double> value = context.Real(name, kBound, DefaultBound(mean, stddev, side));
    if (value.ok() || given) return value;
    return absl::StatusOr<double>(context.arguments().Refuse(
        "stddev", stddev,
        FormatText("the default %s, 2 stddev from the mean, then overflows float32; use less, "
                   "or give %s",
                   name, name)));
  };
  TW_ASSIGN_OR_RETURN(const double low, bound("low", has_low, -1));
  TW_ASSIGN_OR_RETURN(const double high, bound("high", has_high, 1));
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
  const Proposal proposal = ChooseProposal(context.Round(mean), context.Round(stddev),
                                           context.Round(low), context.Round(high));
  if (proposal.from_edge) return std::make_unique<EdgeSampler>(proposal, *range);
  return ForWorkingType<WideSampler>(context, proposal, *range);
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeTruncatedNormal);

namespace {

// Not `loc` and `scale`: beside those, SciPy's `a` and `b` count standard deviations.
constexpr Parameter kTruncatedNormalParameters[] = {
    {"mean", Parameter::kReal, Parameter::kPositional, "0"},
    {"stddev", Parameter::kReal, Parameter::kPositional, "1", {"std"}},
    {"low", Parameter::kReal, Parameter::kPositional, "mean-2*stddev", {"a"}},
    {"high", Parameter::kReal, Parameter::kPositional, "mean+2*stddev", {"b"}},
};

Magnitude TruncatedNormalMagnitude(const Call& call) {
  const double low = RealOr(call, "low", -HUGE_VAL);
  const double high = RealOr(call, "high", HUGE_VAL);
  const double peak = std::clamp(RealOr(call, "mean", 0), low, high);
  const double spread = kNormalTail * GreatestFinite(call, "stddev");
  return std::max(std::abs(std::max(low, peak - spread)), std::abs(std::min(high, peak + spread)));
}

}  // namespace

extern constexpr DistributionRow kTruncatedNormalDistribution = {
    .name = "truncated_normal",
    .parameters = kTruncatedNormalParameters,
    .summary = "Gaussian, within [low, high].",
    .make =
        [](SamplerContext& context) {
          return NewRoundedSampler(context, HWY_DYNAMIC_DISPATCH(MakeTruncatedNormal));
        },
    .uses_counters = true,
    .magnitude = TruncatedNormalMagnitude,
    .lengths = nullptr,
    .gpu = GpuKernel::kTruncatedNormal,
};

}  // namespace tensorwell::internal
#endif

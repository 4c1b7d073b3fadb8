#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/distributions/permutation.h"
#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/element/words.h"
#include "tensorwell/core/scalar.h"

namespace tensorwell::internal {
namespace {

// Zero, and a dtype's normal values that are multiples of 2^exponent, numbered in order with zero
// as 0. Near zero they are that far apart, and beyond those they are all the values that it has.
class FloatGrid {
 public:
  FloatGrid(const FloatFormat& format, int exponent)
      : bits_(format.fraction_bits),
        exponent_(exponent),
        step_(std::ldexp(1.0, exponent)),
        first_multiple_(int64_t{1} << std::max(format.least_exponent - exponent, 0)),
        last_multiple_((int64_t{2} << bits_) - first_multiple_) {}

  // The points up to this number, and down to its negative, are the evenly spaced ones.
  int64_t last_even() const { return last_multiple_ + 1; }

  double At(int64_t number) const {
    const int64_t beyond = std::abs(number) - last_multiple_ - 1;
    const int64_t implicit = int64_t{1} << bits_;
    const double magnitude =
        beyond < 0 ? static_cast<double>(std::abs(number) - 1 + first_multiple_) * step_
                   : std::ldexp(static_cast<double>(implicit + beyond % implicit),
                                exponent_ + 1 + static_cast<int>(beyond >> bits_));
    return number == 0 ? 0 : number < 0 ? -magnitude : magnitude;
  }

  // The number of the last point that is at most x.
  int64_t Floor(double x) const {
    return x >= 0 ? CountUpTo(x) : -1 - CountUpTo(std::nextafter(-x, 0));
  }

 private:
  int64_t CountUpTo(double x) const {
    const int beyond = x == 0 ? -1 : std::ilogb(x) - exponent_ - bits_ - 1;
    if (beyond < 0)
      return std::max<int64_t>(
          static_cast<int64_t>(std::ldexp(x, -exponent_)) - first_multiple_ + 1, 0);
    return last_multiple_ + 1 + (int64_t{beyond} - 1) * (int64_t{1} << bits_) +
           static_cast<int64_t>(std::ldexp(x, bits_ - std::ilogb(x)));
  }

  int bits_;
  int exponent_;
  double step_;
  int64_t first_multiple_;
  int64_t last_multiple_;
};

// Takes all the grid's points from `first` to `last` that lie further apart than its step, and
// spreads the rest evenly over the others.
class DistinctFloats final : public PermutationSampler {
 public:
  DistinctFloats(const SamplerContext& context, AxisWalk axis, const FloatGrid& grid, int64_t first,
                 int64_t last)
      : PermutationSampler(context, axis, axis.size, false, 40 + (axis.stride == 1 ? 0 : 20)),
        grid_(grid),
        range_(FloatRange::Finite(context.dtype())),
        first_(first),
        below_(static_cast<uint64_t>(std::max(first, -grid.last_even()) - first)),
        even_(static_cast<uint64_t>(std::min(last, grid.last_even()) -
                                    std::max(first, -grid.last_even()) + 1)),
        spread_(axis.size - below_ -
                static_cast<uint64_t>(last - std::min(last, grid.last_even()))),
        stride_(spread_ == 0 ? 0 : absl::MakeUint128(even_, 0) / spread_) {}

 private:
  static constexpr uint64_t kPhasePlane = 12;  // The first that a permutation does not use.

  void Write(const uint64_t* lines, uint64_t* ranks, size_t count, std::byte* out) const override {
    uint32_t words[2][kTileScalars];
    const bool flat = lines == LinePermutation::kFirstLine;
    for (const uint64_t half : {0U, 1U})
      GatherWords(planes(), kPhasePlane + half, lines, flat ? 1 : count, words[half]);
    alignas(64) double values[kTileScalars];
    for (size_t i = 0; i < count; ++i) {
      const absl::uint128 draw = Join32(words[0][flat ? 0 : i], words[1][flat ? 0 : i]);
      const absl::uint128 phase =
          draw * absl::Uint128High64(stride_) + (draw * absl::Uint128Low64(stride_) >> 64);
      uint64_t point = ranks[i];
      if (point >= below_) {
        point = point - below_ < spread_
                    ? below_ + absl::Uint128High64(stride_ * (point - below_) + phase)
                    : point + (even_ - spread_);
      }
      values[i] = grid_.At(static_cast<int64_t>(static_cast<uint64_t>(first_) + point));
    }
    std::fill(values + count, values + RoundUp(count, 32), 0.0);
    WriteFloats(values, count, range_, out);
  }

  FloatGrid grid_;
  FloatRange range_;
  int64_t first_;
  uint64_t below_;        // How many points come before the evenly spaced ones.
  uint64_t even_;         // How many those are.
  uint64_t spread_;       // How many of them a line takes.
  absl::uint128 stride_;  // Between those, in 2^-64 points.
};

absl::Status RefuseTooFew(SamplerContext& context, AxisWalk axis, const Number& low,
                          const Number& high, absl::int128 count) {
  return Invalid(
      "distinct: the %s has %d elements, but [%s, %s) holds only %d %s values%s; widen it%s",
      context.arguments().Has("axis") ? "axis" : "shape", axis.size, low.ToString(),
      high.ToString(), count, context.dtype().name(),
      context.dtype().is_integer() ? "" : " that are not subnormal",
      context.dtype().is_integer() ? "" : ", or use a wider dtype");
}

SamplerOr NewDistinctFloats(SamplerContext& context, AxisWalk axis) {
  TW_ASSIGN_OR_RETURN(const double low, context.Real("low", kFinite, 0));
  TW_ASSIGN_OR_RETURN(const double high, context.Real("high", kFinite, 1));
  TW_ASSIGN_OR_RETURN(const FloatRange range, context.HalfOpenRange(low, high));
  const FloatFormat& format = FormatOf(context.dtype());
  const double reach = std::max(std::nextafter(std::max(-range.least, range.greatest), 0),
                                PowerOfTwo(format.least_exponent));
  for (int binade = std::ilogb(reach);; --binade) {
    const FloatGrid grid(format, binade - format.fraction_bits);
    const int64_t first = -grid.Floor(-range.least);
    const int64_t last = grid.Floor(range.greatest);
    const absl::int128 count = absl::int128(last) - first + 1;
    if (count >= axis.size)
      return std::make_unique<DistinctFloats>(context, axis, grid, first, last);
    if (binade == format.least_exponent) return RefuseTooFew(context, axis, low, high, count);
  }
}

SamplerOr NewDistinct(SamplerContext& context) {
  const DType dtype = context.dtype();
  const bool real = dtype.is_real_float() && HasSign(FormatOf(dtype));
  TW_RETURN_IF_ERROR(context.RequireDType(real || dtype.is_integer(),
                                          "an integer dtype, or a real float with a sign"));
  TW_ASSIGN_OR_RETURN(const AxisWalk axis, ReadLines(context));
  if (real) return NewDistinctFloats(context, axis);

  const absl::int128 least = LeastInteger(dtype);
  const absl::int128 end = GreatestInteger(dtype) + 1;
  TW_ASSIGN_OR_RETURN(const absl::int128 low,
                      context.arguments().Integer("low", least, end, least));
  TW_ASSIGN_OR_RETURN(const absl::int128 high,
                      context.arguments().Integer("high", least, end, end));
  if (high - low < axis.size)
    return RefuseTooFew(context, axis, low, high, std::max<absl::int128>(high - low, 0));
  const uint64_t n = absl::Int128Low64(std::min<absl::int128>(high - low, UINT64_MAX));
  std::unique_ptr<Sampler> sampler =
      NewShuffledIntegers(context, axis, absl::Int128Low64(low), n, false);
  if (sampler->CountWords(context.scalar_count()) <= INT64_MAX) return sampler;
  return Invalid(
      "distinct: shape %s has so many lines that they rank 2^63 values or more; use fewer",
      FormatShape(context.shape()));
}

}  // namespace

constexpr Parameter kDistinctParameters[] = {
    {"low", Parameter::kExact, Parameter::kPositional, "0"},
    {"high", Parameter::kExact, Parameter::kPositional, "1"},
    {"axis", Parameter::kExact, Parameter::kNamed, "none", {"dim"}},
};

extern constexpr DistributionRow kDistinctDistribution = {
    .name = "distinct",
    .parameters = kDistinctParameters,
    .summary = "Values of [low, high) with no repeat: in all, or along an axis.",
    .make = NewDistinct,
    .uses_counters = true,
    .magnitude = [](const Call& call) -> Magnitude {
      return std::max(GreatestFinite(call, "low"), GreatestFinite(call, "high"));
    },
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

}  // namespace tensorwell::internal

#pragma once

#include <cstdint>

#include "tensorwell/core/base/exact.h"
#include "tensorwell/core/dtypes/float_format.h"

// From a distribution's parameters to the numbers that its formula takes, for single elements and
// vector kernels alike. Nothing is checked here.
namespace tensorwell::internal {

// Above this width of an integer range, more than one 32-bit word in 256 could be rejected.
inline constexpr uint64_t kGreatestNarrowWidth = uint64_t{1} << 24;

// Rounds a parameter to float32, unless that would make it 0: gamma(1e-60) is still a gamma.
TW_PORTABLE double RoundParameter(double value) {
  const double rounded = exact::ToDouble(exact::ToSingle(value));
  return rounded == 0 ? value : rounded;
}

// A word below this is a success. It goes up to 2^32, which no word reaches.
TW_PORTABLE int64_t BernoulliThreshold(double p) {
  return static_cast<int64_t>(exact::Multiply(p, 0x1p32));
}

// A float uniform is low + u * width in the working type W, or twice that.
template <class W>
struct UniformLine {
  W low;
  W width;
  bool halved;  // The true width overflows.

  static TW_PORTABLE UniformLine Between(double low, double high) {
    const W from = Round(low);
    const W width = exact::Subtract(Round(high), from);
    if (IsFinite(exact::ToDouble(width))) return {from, width, false};
    const W half = exact::Multiply(from, W{0.5});
    return {half, exact::Subtract(exact::Multiply(Round(high), W{0.5}), half), true};
  }

 private:
  static TW_PORTABLE W Round(double value) {
    if constexpr (sizeof(W) == 4) {
      return exact::ToSingle(value);
    } else {
      return value;
    }
  }
};

// A truncated normal's bound that is left out. `side` is -1 for the low one, and 1 for the high.
TW_PORTABLE double DefaultBound(double mean, double stddev, double side) {
  return exact::Add(mean, exact::Multiply(side < 0 ? -2.0 : 2.0, stddev));
}

// A truncated normal is origin + step * z, with z by rejection from one of the three proposals in
// Robert, "Simulation of truncated normal variables". Whatever the bounds, the one chosen is
// accepted about half the time or more.
struct Proposal {
  double origin;
  double step;

  // Bounds around the mean, and far enough apart, take normals until one falls in [a, b].
  double a = 0;
  double b = 0;

  // A tail or a narrow band takes an exponential or flat distance from the nearer bound, up to
  // `width`. Measuring from there, not from the mean, keeps every digit however far out it lies.
  bool from_edge = false;
  double rate = 0;
  double width = 0;
  double peak = 0;  // The distance that is accepted most readily.
};

// (x - y) / stddev, also where the difference overflows.
TW_PORTABLE double Deviations(double x, double y, double stddev) {
  using exact::Divide, exact::Multiply, exact::Subtract;
  if (IsFinite(Subtract(x, y))) return Divide(Subtract(x, y), stddev);
  return Multiply(Divide(Subtract(Multiply(x, 0.5), Multiply(y, 0.5)), stddev), 2.0);
}

// For parameters that are rounded already.
TW_PORTABLE Proposal ChooseProposal(double mean, double stddev, double low, double high) {
  using exact::Add, exact::Multiply;
  const double a = stddev == 0 ? -kInfinity : Deviations(low, mean, stddev);
  const double b = stddev == 0 ? kInfinity : Deviations(high, mean, stddev);
  const double width = stddev == 0 ? kInfinity : Deviations(high, low, stddev);
  if (a <= 0 && b >= 0) {
    if (width < 2.5) {
      return {.origin = low, .step = stddev, .from_edge = true, .width = width, .peak = -a};
    }
    // No normal reaches 16, and that much fits float32.
    return {.origin = mean, .step = stddev, .a = a < -16 ? -16 : a, .b = b > 16 ? 16 : b};
  }
  const double gap = a > 0 ? a : -b;
  const double rate = gap < 0x1p500
                          ? Multiply(Add(gap, exact::Sqrt(Add(Multiply(gap, gap), 4.0))), 0.5)
                          : (IsFinite(gap) ? gap : kGreatestDouble);
  return {.origin = a > 0 ? low : high,
          .step = a > 0 ? stddev : -stddev,
          .from_edge = true,
          .rate = rate,
          .width = width,
          .peak = exact::Divide(1.0, rate)};
}

}  // namespace tensorwell::internal

#pragma once

#include <cmath>
#include <cstdint>

#include "tensorwell/core/base/exact.h"
#include "tensorwell/core/dtypes/table.h"

// The values of a float format, for CPUs and devices.
namespace tensorwell::internal {

inline constexpr double kInfinity = __builtin_huge_val();
inline constexpr double kGreatestDouble = 0x1.fffffffffffffp1023;

TW_PORTABLE constexpr bool HasSign(const FloatFormat& format) {
  return format.specials != Specials::kPowers;
}

// For an exponent that a normal double can have.
TW_PORTABLE double PowerOfTwo(int exponent) {
  return BitCast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

TW_PORTABLE int ExponentOf(double value) {
  return static_cast<int>(BitCast<uint64_t>(value) >> 52 & 0x7FF) - 1023;
}

TW_PORTABLE bool IsFinite(double value) { return ExponentOf(value) != 1024; }

// The least finite value.
TW_PORTABLE double LeastFloat(const FloatFormat& format) {
  return HasSign(format) ? -format.greatest : PowerOfTwo(format.least_exponent);
}

enum class Rounding { kNearestEven, kUp, kDown };

// `value` rounded to the format's precision, in one step. The exponent has no upper limit, so
// compare the result with `greatest`.
TW_PORTABLE double RoundToFormat(double value, const FloatFormat& format, Rounding rounding) {
  if (format.fraction_bits == 52 || !IsFinite(value)) return value;
  const int exponent = ExponentOf(value);
  const int ulp_exponent =
      (exponent < format.least_exponent ? format.least_exponent : exponent) - format.fraction_bits;
  const double ulps = exact::Multiply(value, PowerOfTwo(-ulp_exponent));
  const double whole = rounding == Rounding::kUp     ? std::ceil(ulps)
                       : rounding == Rounding::kDown ? std::floor(ulps)
                                                     : std::rint(ulps);
  return exact::Multiply(whole, PowerOfTwo(ulp_exponent));
}

// What a result is clamped to: values of its format.
struct ClampBounds {
  double least = 0;
  double greatest = 0;
  // Clamping comes before narrowing, where it is cheaper. The two orders differ only for a tiny
  // negative value that would narrow to -0, so values are raised to `least` only below this.
  double raise_below = 0;

  TW_PORTABLE bool empty() const { return !(least <= greatest); }
};

// Every finite value: results saturate.
TW_PORTABLE ClampBounds FiniteBounds(const FloatFormat& format) {
  return {LeastFloat(format), format.greatest, LeastFloat(format)};
}

// The values in [low, high].
TW_PORTABLE ClampBounds ClosedBounds(const FloatFormat& format, double low, double high) {
  const double up = RoundToFormat(low, format, Rounding::kUp);
  const double down = RoundToFormat(high, format, Rounding::kDown);
  // Adding zero turns -0 into +0.
  const double least = exact::Add(up < LeastFloat(format) ? LeastFloat(format) : up, 0.0);
  const double greatest = exact::Add(format.greatest < down ? format.greatest : down, 0.0);
  if (least != 0 || format.fraction_bits >= 23) return {least, greatest, least};
  return {least, greatest, -PowerOfTwo(format.least_exponent - format.fraction_bits - 1)};
}

// The values in [low, high).
TW_PORTABLE ClampBounds HalfOpenBounds(const FloatFormat& format, double low, double high) {
  const auto bits = BitCast<uint64_t>(high);
  const double below = high == 0 ? -0x1p-1074 : BitCast<double>(high > 0 ? bits - 1 : bits + 1);
  return ClosedBounds(format, low, below);
}

}  // namespace tensorwell::internal

#include "tensorwell/core/dtypes/small_float.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace tensorwell::internal {
namespace {

// For an exponent that a normal double can have.
double PowerOfTwo(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

}  // namespace

double RoundToDType(double value, DType dtype, Rounding rounding) {
  if (dtype == DType::kFloat64 || !std::isfinite(value)) return value;
  const FloatFormat format = FormatOf(dtype);
  const int exponent = static_cast<int>(std::bit_cast<uint64_t>(value) >> 52 & 0x7FF) - 1023;
  const int ulp_exponent = std::max(exponent, format.least_exponent) - format.fraction_bits;
  const double ulps = value * PowerOfTwo(-ulp_exponent);
  const double whole = rounding == Rounding::kUp     ? std::ceil(ulps)
                       : rounding == Rounding::kDown ? std::floor(ulps)
                                                     : std::rint(ulps);
  return whole * PowerOfTwo(ulp_exponent);
}

double DecodeSmallFloat(uint32_t bits, DType dtype) {
  const FloatFormat format = FormatOf(dtype);
  const uint32_t sign_bit = uint32_t{1} << (dtype.row().bits - 1);
  const uint32_t implicit_bit = uint32_t{1} << format.fraction_bits;
  const uint32_t fraction = bits & (implicit_bit - 1);
  const int biased = static_cast<int>((bits & (sign_bit - 1)) >> format.fraction_bits);
  const int ulp_exponent = std::max(biased, 1) - 1 + format.least_exponent - format.fraction_bits;
  double magnitude = (biased == 0 ? fraction : fraction + implicit_bit) * PowerOfTwo(ulp_exponent);
  if (magnitude > format.greatest) {
    magnitude = fraction == 0 ? std::numeric_limits<double>::infinity()
                              : std::numeric_limits<double>::quiet_NaN();
  }
  return (bits & sign_bit) != 0 ? -magnitude : magnitude;
}

}  // namespace tensorwell::internal

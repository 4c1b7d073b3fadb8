#include "tensorwell/core/dtypes/small_float.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace tensorwell::internal {

double DecodeSmallFloat(uint32_t bits, DType dtype) {
  const FloatFormat format = FormatOf(dtype);
  if (bits == NanBits(dtype)) return std::numeric_limits<double>::quiet_NaN();
  if (!HasSign(format)) return PowerOfTwo(static_cast<int>(bits) + format.least_exponent);
  const auto sign_bit = static_cast<uint32_t>(SignBit(dtype));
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

std::optional<uint64_t> NanBits(DType dtype) {
  switch (FormatOf(dtype).specials) {
    case Specials::kIeee:
      return InfinityBits(dtype).value_or(0) | uint64_t{1} << (FormatOf(dtype).fraction_bits - 1);
    case Specials::kNan:
      return SignBit(dtype) - 1;
    case Specials::kNanAsZero:
      return SignBit(dtype);
    case Specials::kPowers:
      return ValueMask(dtype);
    case Specials::kNone:
      break;
  }
  return std::nullopt;
}

std::optional<uint64_t> InfinityBits(DType dtype) {
  if (FormatOf(dtype).specials != Specials::kIeee) return std::nullopt;
  return SignBit(dtype) - (uint64_t{1} << FormatOf(dtype).fraction_bits);
}

uint64_t EncodeFloat(double value, DType dtype) {
  if (dtype == DType::kFloat64) return std::bit_cast<uint64_t>(value);
  const FloatFormat format = FormatOf(dtype);
  const int exponent = std::max(ExponentOf(value), format.least_exponent);
  const auto binades = static_cast<uint64_t>(exponent - format.least_exponent);
  if (!HasSign(format)) return binades;
  const auto ulps =
      static_cast<uint64_t>(std::abs(value) * PowerOfTwo(format.fraction_bits - exponent));
  const bool negative = format.specials == Specials::kNanAsZero ? value < 0 : std::signbit(value);
  return (negative ? SignBit(dtype) : 0) | ((binades << format.fraction_bits) + ulps);
}

}  // namespace tensorwell::internal

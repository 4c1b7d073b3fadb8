#pragma once

#include <cstdint>

#include "tensorwell/core/dtype.h"

// The values that a real float dtype can hold. These expect the default floating-point environment.
namespace tensorwell::internal {

struct FloatFormat {
  int fraction_bits;
  int least_exponent;  // Of the least normal value.
  double greatest;     // Finite.
};

constexpr FloatFormat FormatOf(DType::Id id) {
  switch (id) {
    case DType::kFloat16:
      return {10, -14, 65504};
    case DType::kBfloat16:
      return {7, -126, 0x1.fep127};
    case DType::kFloat8E4M3Fn:
      return {3, -6, 448};
    case DType::kFloat8E5M2:
      return {2, -14, 57344};
    case DType::kFloat32:
      return {23, -126, 0x1.fffffep127};
    default:
      return {52, -1022, 0x1.fffffffffffffp1023};
  }
}

enum class Rounding { kNearestEven, kUp, kDown };

// `value` rounded to the dtype's precision, in one step. The exponent has no upper limit, so
// compare the result with `greatest`.
double RoundToDType(double value, DType dtype, Rounding rounding = Rounding::kNearestEven);

// The value of a float16, bfloat16 or float8 with these bits.
double DecodeSmallFloat(uint32_t bits, DType dtype);

}  // namespace tensorwell::internal

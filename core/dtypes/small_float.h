#pragma once

#include <cassert>
#include <cstdint>

#include "tensorwell/core/dtype.h"

// The values that a real float dtype can hold. These expect the default floating-point environment.
namespace tensorwell::internal {

// For a real float dtype.
constexpr const FloatFormat& FormatOf(DType dtype) {
  assert(dtype.is_real_float());
  return dtype.row().format;
}

enum class Rounding { kNearestEven, kUp, kDown };

// `value` rounded to the dtype's precision, in one step. The exponent has no upper limit, so
// compare the result with `greatest`.
double RoundToDType(double value, DType dtype, Rounding rounding = Rounding::kNearestEven);

// The value of a float narrower than float32 with these bits.
double DecodeSmallFloat(uint32_t bits, DType dtype);

}  // namespace tensorwell::internal

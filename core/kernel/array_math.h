#pragma once

#include <cstddef>
#include <cstdint>

#include "tensorwell/core/dtype.h"

// What the profiles need beyond + - * /, on whole arrays. Each gives the same bits on every CPU,
// expects the default floating-point environment, and touches its arrays up to a multiple of 64
// bytes. The float32 forms of log, sin and cos work in float64 and round once, so they are
// all but always correctly rounded.
namespace tensorwell::internal::math {

// x = fma(x, factor, addend), with one rounding whether or not the CPU has the instruction.
void FusedMultiplyAdd(float* x, size_t count, float factor, float addend);
void FusedMultiplyAdd(double* x, size_t count, double factor, double addend);

// x = log(x), for positive x that is not a subnormal float64. The float64 form works in twice the
// precision, so that it too is all but always correctly rounded, as a good libm's is.
void Logs(float* x, size_t count);
void Logs(double* x, size_t count);

// u = sqrt(-2 * log(u)), for u in [2^-53, 1]: the radius of a Box-Muller pair.
void Radii(float* u, size_t count);
void Radii(double* u, size_t count);

// For angles in [0, 2 pi]. Within 1 ulp in float64.
void SinCos(const float* angles, size_t count, float* sines, float* cosines);
void SinCos(const double* angles, size_t count, double* sines, double* cosines);

// Multiplies x by SinCos's sine of the angle where `is_cosine` is 0, and its cosine where it is 1.
void MultiplyBySinOrCos(float* x, size_t count, const float* angles, const uint8_t* is_cosine);
void MultiplyBySinOrCos(double* x, size_t count, const double* angles, const uint8_t* is_cosine);

// x %= divisor, which is not 0.
void Remainders(uint32_t* x, size_t count, uint32_t divisor);
inline void Remainders(uint64_t* x, size_t count, uint64_t divisor) {
  for (size_t i = 0; i < count; ++i) x[i] %= divisor;
}

// x = erfinv(x), for |x| < 1. The float32 form is the single-precision polynomial of Giles,
// "Approximating the erfinv function", as XLA evaluates it. The float64 form is within 4 ulp.
void InverseErf(float* x, size_t count);
void InverseErf(double* x, size_t count);

// Rounds to the nearest float16 or bfloat16, or to infinity, as arithmetic in that dtype does.
void RoundToHalf(float* x, size_t count, DType dtype);

}  // namespace tensorwell::internal::math

// The elementary functions, on vectors.

#if defined(TENSORWELL_CORE_KERNEL_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORWELL_CORE_KERNEL_MATH_INL_H_
#undef TENSORWELL_CORE_KERNEL_MATH_INL_H_
#else
#define TENSORWELL_CORE_KERNEL_MATH_INL_H_
#endif

#include <cstdint>

#include "tensorwell/core/kernel/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {

#include "tensorwell/core/element/functions-inl.h"

// For any finite x above 0, even a subnormal one.
HWY_INLINE Vec<double> LogOfAny(Vec<double> x) {
  const auto tiny = x < 0x1p-1022;
  return Log(hn::IfThenElse(tiny, x * 0x1p64, x)) - hn::IfThenElseZero(tiny, Constant(64 * kLn2));
}

// The nearest whole number, with ties to even and x's sign, for |x| < 2^52.
HWY_INLINE Vec<double> RoundSmall(Vec<double> x) {
  return hn::CopySign((hn::Abs(x) + 0x1p52) - 0x1p52, x);
}

}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

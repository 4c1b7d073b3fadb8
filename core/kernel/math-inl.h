// The elementary functions, on vectors.

#if defined(TENSORWELL_CORE_KERNEL_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORWELL_CORE_KERNEL_MATH_INL_H_
#undef TENSORWELL_CORE_KERNEL_MATH_INL_H_
#else
#define TENSORWELL_CORE_KERNEL_MATH_INL_H_
#endif

#include <cstdint>
#include <limits>

#include "tensorwell/core/kernel/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {

#include "tensorwell/core/element/functions-inl.h"

// For any finite x above 0, even a subnormal one.
template <class V>
HWY_INLINE V LogOfAny(V x) {
  const auto tiny = x < Constant(std::numeric_limits<LaneOf<V>>::min());
  return Log(hn::IfThenElse(tiny, x * 0x1p64, x)) - hn::IfThenElseZero(tiny, Splat<V>(64 * kLn2));
}

// As the float64 form, with as few terms as float32 needs. Within 1.5 ulp.
HWY_INLINE Vec<float> Exp(Vec<float> x) {
  using V = Vec<float>;
  constexpr double kRounder = 0x1.8p23;
  x = Min(Max(x, Splat<V>(-104)), Splat<V>(89));
  const V rounded = x * 0x1.71547652b82fep+0 + kRounder;
  const V k = rounded - kRounder;
  const V r = (x - k * 0x1.62e4p-1) - k * 0x1.7f7d1cp-20;
  const V near =
      r + (r * r) * Horner(r, 0x1.0000000000001p-1, 0x1.5555555555556p-3, 0x1.5555555553d68p-5,
                           0x1.11111111109b5p-7, 0x1.6c16c17889ef1p-10, 0x1.a01a01a7c2efep-13);
  const auto twice_biased = As<uint32_t>(rounded) - As<uint32_t>(Splat<V>(kRounder - 254));
  const auto half = ShiftRight<1>(twice_biased);
  return (1.0 + near) * As<float>(ShiftLeft<23>(half)) *
         As<float>(ShiftLeft<23>(twice_biased - half));
}

}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

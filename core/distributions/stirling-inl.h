// For the laws of `poisson` and `binomial`.

#if defined(TENSORWELL_CORE_DISTRIBUTIONS_STIRLING_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORWELL_CORE_DISTRIBUTIONS_STIRLING_INL_H_
#undef TENSORWELL_CORE_DISTRIBUTIONS_STIRLING_INL_H_
#else
#define TENSORWELL_CORE_DISTRIBUTIONS_STIRLING_INL_H_
#endif

#include "tensorwell/core/kernel/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {

// log(gamma(n)) less Stirling's formula, for whole n >= 1.
HWY_INLINE Vec<double> StirlingError(Vec<double> n) {
  static constexpr double kSmall[] = {
      0x1.4c071bcda0a5bp-4, 0x1.52a9b923ea649p-5, 0x1.c579a268d80b3p-6, 0x1.54a2662fd78a9p-6,
      0x1.10b4e513fcbedp-6, 0x1.c6b167bebdf36p-7, 0x1.85d4d612e4a86p-7, 0x1.552805e7b3076p-7,
      0x1.2f4871b12ab64p-7, 0x1.10f9d4c0743a7p-7, 0x1.f0593088014f8p-8, 0x1.c7018733aa9c6p-8,
      0x1.a40514700f36cp-8, 0x1.86076c002d4a7p-8, 0x1.6c08f6f194a10p-8};
  const Tag<double> d;
  const auto r = 1.0 / n;
  const auto series = r * Horner(r * r, 1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680);
  const auto small = n < 16.0;
  if (hn::AllFalse(d, small)) return series;
  const auto index = As<int64_t>(SmallToInteger(hn::IfThenElseZero(small, n - 1.0)));
  return hn::IfThenElse(small, hn::GatherIndex(d, kSmall, index), series);
}

}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

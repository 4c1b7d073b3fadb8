#include "tensorwell/core/kernel/math.h"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/kernel/math.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/kernel/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {

float LogFloat(float x) { return hn::GetLane(Log(Splat<Vec<float>>(x))); }
double LogDouble(double x) { return hn::GetLane(Log(Splat<Vec<double>>(x))); }
double Log1pDouble(double x) { return hn::GetLane(Log1p(Splat<Vec<double>>(x))); }
double ExpDouble(double x) { return hn::GetLane(Exp(Splat<Vec<double>>(x))); }
float SinPiFloat(float x) { return hn::GetLane(SinPi(Splat<Vec<float>>(x))); }
double SinPiDouble(double x) { return hn::GetLane(SinPi(Splat<Vec<double>>(x))); }

double Expm1Double(double x) { return hn::GetLane(Expm1(Splat<Vec<double>>(x))); }

double LogAnyDouble(double x) {
  if (x >= std::numeric_limits<double>::min()) return LogDouble(x);
  return LogDouble(x * 0x1p64) - 64 * kLn2;
}

}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(LogFloat);
HWY_EXPORT(LogAnyDouble);
HWY_EXPORT(Log1pDouble);
HWY_EXPORT(ExpDouble);
HWY_EXPORT(Expm1Double);
HWY_EXPORT(SinPiFloat);
HWY_EXPORT(SinPiDouble);

float math::Log(float x) { return HWY_DYNAMIC_DISPATCH(LogFloat)(x); }
double math::Log(double x) { return HWY_DYNAMIC_DISPATCH(LogAnyDouble)(x); }
double math::Log1p(double x) { return HWY_DYNAMIC_DISPATCH(Log1pDouble)(x); }
double math::Exp(double x) { return HWY_DYNAMIC_DISPATCH(ExpDouble)(x); }
double math::Expm1(double x) { return HWY_DYNAMIC_DISPATCH(Expm1Double)(x); }
float math::SinPi(float x) { return HWY_DYNAMIC_DISPATCH(SinPiFloat)(x); }
double math::SinPi(double x) { return HWY_DYNAMIC_DISPATCH(SinPiDouble)(x); }

}  // namespace tensorwell::internal
#endif

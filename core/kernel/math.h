#pragma once

// math-inl.h's functions on single values, for setting up a sampler. They give the same bits as the
// vector forms, and expect the default floating-point environment.
namespace tensorwell::internal::math {

// For positive finite x. The float64 form also takes subnormals.
float Log(float x);
double Log(double x);

double Log1p(double x);
double Exp(double x);

// exp(x) - 1, for any x but NaN. Within 5 ulp.
double Expm1(double x);

float SinPi(float x);
double SinPi(double x);

}  // namespace tensorwell::internal::math

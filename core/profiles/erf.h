#pragma once

// The error function on single values, for any x but NaN. Both give the same bits on every CPU.
namespace tensorwell::internal::profiles {

// Within 4 ulp.
double Erf(double x);

// The rational approximation that XLA evaluates for float32. It can pass 1 by an ulp.
float XlaErf(float x);

}  // namespace tensorwell::internal::profiles

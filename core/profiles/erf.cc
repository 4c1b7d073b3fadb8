#include "tensorwell/core/profiles/erf.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <numbers>

#include "tensorwell/core/kernel/math.h"

namespace tensorwell::internal::profiles {

double Erf(double x) {
  const double size = std::min(std::abs(x), 6.0);
  const double square = size * size;
  if (size < 1) {
    double series = 0;  // Taylor's.
    for (int n = 24; n >= 0; --n) series = 1.0 / (2 * n + 1) - square * series / (n + 1);
    return 2 * std::numbers::inv_sqrtpi * x * series;
  }
  double fraction = size;  // Laplace's, for the complement.
  for (int n = 300; n > 0; --n) fraction = size + 0.5 * n / fraction;
  return std::copysign(1 - std::numbers::inv_sqrtpi * math::Exp(-square) / fraction, x);
}

float XlaErf(float x) {
  x = std::clamp(x, -3.832506856900711F, 3.832506856900711F);
  const auto polynomial = [square = x * x](std::initializer_list<float> highest_first) {
    float sum = 0;
    for (const float coefficient : highest_first) sum = std::fma(sum, square, coefficient);
    return sum;
  };
  return x *
         polynomial({0.00022905065861350646F, 0.0034082910107109506F, 0.050955695062380861F,
                     0.18520832239976145F, 1.128379143519084F}) /
         polynomial({-1.1791602954361697e-7F, 0.000023547966471313185F, 0.0010179625278914885F,
                     0.014070470171167667F, 0.11098505178285362F, 0.49746925110067538F, 1});
}

}  // namespace tensorwell::internal::profiles

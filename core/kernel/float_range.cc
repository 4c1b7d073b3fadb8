#include <algorithm>
#include <cmath>
#include <limits>

#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/kernel/output.h"

namespace tensorwell::internal {

FloatRange FloatRange::Finite(DType dtype) {
  const double least = LeastFloat(FormatOf(dtype));
  return {
      .dtype = dtype, .least = least, .greatest = FormatOf(dtype).greatest, .raise_below = least};
}

std::optional<FloatRange> FloatRange::Closed(DType dtype, double low, double high) {
  const FloatFormat format = FormatOf(dtype);
  // Adding zero turns -0 into +0.
  const double least = std::max(RoundToDType(low, dtype, Rounding::kUp), LeastFloat(format)) + 0.0;
  const double greatest =
      std::min(RoundToDType(high, dtype, Rounding::kDown), format.greatest) + 0.0;
  if (least > greatest) return std::nullopt;

  double raise_below = least;
  if (least == 0 && dtype.size() < sizeof(float)) {
    raise_below = -std::ldexp(0.5, format.least_exponent - format.fraction_bits);
  }
  return FloatRange{dtype, least, greatest, raise_below};
}

std::optional<FloatRange> FloatRange::HalfOpen(DType dtype, double low, double high) {
  return Closed(dtype, low, std::nextafter(high, -std::numeric_limits<double>::infinity()));
}

}  // namespace tensorwell::internal

#include "tensorwell/core/dtypes/literal.h"

#include <algorithm>
#include <cmath>

#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

absl::StatusOr<uint64_t> EncodeReal(double value, DType dtype) {
  if (!std::isfinite(value)) {
    const std::optional<uint64_t> bits = std::isnan(value) ? NanBits(dtype) : InfinityBits(dtype);
    if (bits) return *bits | (value < 0 ? SignBit(dtype) : 0);
    return Invalid("%s has no %s; use a finite value, or another dtype", dtype.name(),
                   std::isnan(value) ? "NaN" : "infinity");
  }
  if (dtype != DType::kFloat64) value = static_cast<float>(value);
  if (std::isinf(value)) {
    return Invalid("that overflows float32, which this dtype is computed in; use less, or float64");
  }
  const FloatFormat& format = FormatOf(dtype);
  return EncodeFloat(std::clamp(RoundToDType(value, dtype), LeastFloat(format), format.greatest),
                     dtype);
}

}  // namespace

absl::StatusOr<uint64_t> EncodeLiteral(const Number& value, DType dtype) {
  if (dtype.is_real_float()) return EncodeReal(value.ToDouble(), dtype);
  const std::optional<absl::int128> whole = value.ToInteger();
  if (whole && *whole >= LeastInteger(dtype) && *whole <= GreatestInteger(dtype)) {
    return absl::Int128Low64(*whole) & ValueMask(dtype);
  }
  return Invalid("for %s it must be a whole number from %d to %d", dtype.name(),
                 LeastInteger(dtype), GreatestInteger(dtype));
}

}  // namespace tensorwell::internal

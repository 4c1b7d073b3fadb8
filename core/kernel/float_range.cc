#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/kernel/output.h"

namespace tensorwell::internal {
namespace {

std::optional<FloatRange> UnlessEmpty(const ClampBounds& bounds, DType dtype) {
  if (bounds.empty()) return std::nullopt;
  return FloatRange{bounds, dtype};
}

}  // namespace

FloatRange FloatRange::Finite(DType dtype) { return {FiniteBounds(FormatOf(dtype)), dtype}; }

std::optional<FloatRange> FloatRange::Closed(DType dtype, double low, double high) {
  return UnlessEmpty(ClosedBounds(FormatOf(dtype), low, high), dtype);
}

std::optional<FloatRange> FloatRange::HalfOpen(DType dtype, double low, double high) {
  return UnlessEmpty(HalfOpenBounds(FormatOf(dtype), low, high), dtype);
}

}  // namespace tensorwell::internal

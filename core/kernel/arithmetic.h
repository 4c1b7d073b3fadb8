#pragma once

#include <cstddef>
#include <cstdint>

#include "tensorwell/core/dtype.h"

// The elementwise steps of docs/spec/stream.md, on arrays. Each count is a multiple of 32, up to
// kTileScalars. A result that overflows saturates, and every NaN that comes out is the usual one.
namespace tensorwell::internal {

enum class Operation : uint8_t {
  kAdd,
  kMultiply,
  kDivide,
  kModulo,
  kAtLeast,
  kAtMost,
  kBetween,  // y is two numbers in order.
  kAbs,      // It ignores y.
  // For whole float64 values below 2^52 in magnitude.
  kWholeDivide,
  kWholeModulo,
};

// x = x `operation` y. `y` is an array if `each`, and otherwise one value.
void Combine(Operation operation, float* x, const float* y, bool each, size_t count);
void Combine(Operation operation, double* x, const double* y, bool each, size_t count);

enum class Function : uint8_t { kExp, kLog, kSigmoid, kSoftplus };

void Apply(Function function, float* x, size_t count);
void Apply(Function function, double* x, size_t count);

// factor * x + addend, for an integer x from `low` to `high`. Each field holds a scalar's bits.
struct IntegerLine {
  uint64_t factor;
  uint64_t addend;
  uint64_t low;
  uint64_t high;
  uint64_t below;  // The result for any x below `low`.
  uint64_t above;
};

// For an integer dtype of whole bytes.
void Apply(const IntegerLine& line, DType dtype, std::byte* x, size_t count);

// Divides downward by a divisor from 2 to 2^31 - 1, or takes the remainder. Returns false and
// changes nothing unless the dtype has 32 or 64 bits, and int32 holds every value.
bool DivideIfSmall(DType dtype, std::byte* x, size_t count, uint32_t divisor, bool remainder);

}  // namespace tensorwell::internal

#pragma once

#include <cstddef>
#include <cstdint>

#include "tensorwell/core/operands/input.h"

// Rows in order of value, in which NaN is the greatest. Each input is real, and has an axis. A
// result holds its values exactly, but may have a wider dtype.
namespace tensorwell::internal {

// -0 is below +0.
Input SortedRows(Input input, bool descending);

// The `count` greatest of each row in descending order, or their indices in int64. Of equal values,
// which -0 and +0 are, the first comes first.
Input GreatestOfRows(Input input, uint64_t count, bool indices);

// Ascending. Throws if it is cancelled.
void SortIntegers(uint64_t* keys, size_t count, const Cancellation* cancellation);

}  // namespace tensorwell::internal

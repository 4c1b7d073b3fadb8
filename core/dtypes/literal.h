#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "tensorwell/core/dtype.h"
#include "tensorwell/core/number.h"

namespace tensorwell::internal {

// The bits of a value that a spec gives for elements to take as it is, in bool, an integer or a
// real float dtype. An error's message completes "fill is 3, but". Expects the default
// floating-point environment.
absl::StatusOr<uint64_t> EncodeLiteral(const Number& value, DType dtype);

}  // namespace tensorwell::internal

#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/tensor.h"

// A tensor's elements as plain numbers, row-major, from any bool, integer or real float dtype.
// Complex, packed and string tensors are refused. Errors name the first element at fault.
namespace tensorwell {

// Exact for float32 and the narrower floats, and rounded to nearest otherwise. Refuses a finite
// value that would become infinite.
absl::StatusOr<std::vector<float>> ToFloats(const Tensor& tensor);

// Always exact: refuses a value that is not whole, or does not fit.
absl::StatusOr<std::vector<int64_t>> ToInt64s(const Tensor& tensor);

}  // namespace tensorwell

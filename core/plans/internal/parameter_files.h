#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tensorwell/core/spec.h"

// From format version 2, a stored plan names a large parameter tensor by its SHA-256, and keeps it
// in a file beside it.
namespace tensorwell::internal {

inline constexpr size_t kMaxValuesInPlan = size_t{1} << 16;

// The spec's parameter tensors that have more than kMaxValuesInPlan values.
std::vector<ParameterTensor> LargeParameters(const Spec& spec);

std::string ParameterFileName(const ParameterTensor& tensor);

// Gives each elided parameter its values, if there is a loader.
absl::Status LoadParameterFiles(const TensorLoader& loader, Spec& spec);

}  // namespace tensorwell::internal

#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "tensorwell/core/spec.h"

// From format version 2, a stored plan names a large parameter tensor by its SHA-256, and keeps it
// in a file beside it.
namespace tensorwell::internal {

inline constexpr size_t kMaxValuesInPlan = size_t{1} << 16;

// By the path that a loader was given.
using LoadedFiles = std::map<std::string, ParameterTensor>;

// The parameter tensors of the spec, its steps and its operands that have more than
// kMaxValuesInPlan values.
std::vector<ParameterTensor> LargeParameters(const Spec& spec);

std::string ParameterFileName(std::string_view sha256);

// Gives each elided parameter its values, if there is a loader.
absl::Status LoadParameterFiles(const TensorLoader& loader, Spec& spec);

}  // namespace tensorwell::internal

#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "tensorwell/core/generator.h"

// What all readers of a plan's tensors must do.
namespace tensorwell::internal {

// A reader of the whole tensor, whose cached rows are freed with it. If they belonged to the plan's
// generator, a pass over the plan would end up holding those of every tensor.
absl::StatusOr<Reader> OpenWithOwnCaches(const Generator& generator);

// The same, given any reader of the whole tensor.
absl::StatusOr<Reader> WithOwnCaches(Reader reader);

// Names the tensor in a failure that its recipe caused: a bad element, or a row that is too large.
absl::Status NamingTensor(std::string_view name, const absl::Status& failure);

}  // namespace tensorwell::internal

#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/spec.h"
#include "tensorwell/v1/spec.pb.h"

// Converts a spec's distribution, steps and profile to and from v1::Call, which holds any of them.
namespace tensorwell::internal {

bool HasCalls(const v1::Spec& message);

// The spec's calls must have been checked. As in a recipe, a profile's lists are never elided.
void WriteCalls(const Spec& spec, std::optional<size_t> elide_above, v1::Spec& message);

// Sets only what the message gives by name. An unknown call or argument is UNIMPLEMENTED. The
// text of an operand may add to `warnings`.
absl::Status ReadCalls(const v1::Spec& message, Spec& spec, std::vector<std::string>& warnings);

// A tensor with more than `elide_above` values is written as its shape and hash.
void WriteTensor(const ParameterTensor& tensor, std::optional<size_t> elide_above,
                 v1::ParameterTensor& message);

// A tensor that has only its hash comes back elided.
absl::StatusOr<ParameterTensor> ReadTensor(const v1::ParameterTensor& message);

}  // namespace tensorwell::internal

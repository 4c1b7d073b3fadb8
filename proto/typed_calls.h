#pragma once

#include <cstddef>
#include <optional>

#include "absl/status/status.h"
#include "tensorwell/core/spec.h"
#include "tensorwell/v1/spec.pb.h"

// Converts v1::Distribution, v1::Step and v1::Profile, which have a message for each operation of
// release 0.2.0 and gain no more. Such a message has a field named after each parameter, and one
// more, `NAME_tensor`, where the parameter may be a tensor.
namespace tensorwell::internal {

// The spec's calls must have been checked. Returns false, and writes nothing, if the typed
// messages cannot hold one of them.
bool WriteTypedCalls(const Spec& spec, std::optional<size_t> elide_above, v1::Spec& message);

// Sets the spec's distribution and profile.
absl::Status ReadTypedCalls(const v1::Spec& message, Spec& spec);

}  // namespace tensorwell::internal

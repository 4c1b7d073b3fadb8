#pragma once

#include "absl/status/statusor.h"
#include "tensorwell/core/distributions/row.h"
#include "tensorwell/core/spec.h"

namespace tensorwell::internal {

// For a generator's spec. It reads the operands, unless they are huge, and fails only if this
// thread's CancellationScope says so.
absl::StatusOr<Magnitude> MagnitudeOf(const Spec& spec);

}  // namespace tensorwell::internal

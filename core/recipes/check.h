#pragma once

#include "absl/status/status.h"
#include "tensorwell/core/call.h"

namespace tensorwell::internal {

// CheckCall, for a distribution and each of its steps.
absl::Status CheckDistribution(Distribution& distribution);

}  // namespace tensorwell::internal

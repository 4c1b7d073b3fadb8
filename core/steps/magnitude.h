#pragma once

#include <optional>

#include "tensorwell/core/call.h"

namespace tensorwell::internal {

// A bound on the finite magnitudes that a resolved float32 distribution and its steps make, where
// the parameters give one that is of use.
std::optional<double> MagnitudeBound(const Distribution& distribution);

}  // namespace tensorwell::internal

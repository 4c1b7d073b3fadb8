#pragma once

#include <span>
#include <string>
#include <vector>

#include "tensorwell/core/plans/plan.h"

namespace tensorwell::internal {

// A warning for each tensor that draws some of the same random words as another.
std::vector<std::string> FindOverlaps(std::span<const PlannedTensor> tensors);

}  // namespace tensorwell::internal

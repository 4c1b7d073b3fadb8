#pragma once

#include <span>
#include <string>
#include <vector>

#include "tensorwell/core/plans/plan.h"

namespace tensorwell::internal {

// A warning for each tensor whose `pad` or `lengths` has the name of another's, but not its values.
std::vector<std::string> FindDisagreeingLengths(std::span<const PlannedTensor> tensors);

}  // namespace tensorwell::internal

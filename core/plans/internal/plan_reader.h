#pragma once

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorwell/core/plans/internal/resolved_plan.h"

namespace tensorwell::internal {

// Reads a typed or stored plan.
absl::StatusOr<std::shared_ptr<const ResolvedPlan>> ReadPlan(std::string_view text,
                                                             const TensorLoader& loader);

}  // namespace tensorwell::internal

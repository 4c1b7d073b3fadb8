#pragma once

#include <string>

#include "tensorwell/core/plans/internal/resolved_plan.h"

namespace tensorwell::internal {

// The stored form of a plan that can be a dataset.
std::string StoredJson(const ResolvedPlan& plan);

// The form that people type.
std::string TypedJson(const ResolvedPlan& plan);

}  // namespace tensorwell::internal

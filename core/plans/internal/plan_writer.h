#pragma once

#include <string>

#include "tensorwell/core/plans/internal/resolved_plan.h"

namespace tensorwell::internal {

enum class Parameters { kInFiles, kSpeltOut };

// The stored form of a plan that can be a dataset.
std::string StoredJson(const ResolvedPlan& plan, Parameters parameters = Parameters::kInFiles);

std::string TypedJson(const ResolvedPlan& plan);

}  // namespace tensorwell::internal

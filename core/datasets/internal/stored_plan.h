#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tensorwell/core/files/store.h"
#include "tensorwell/core/plans/plan.h"

// The plan that a store keeps, and on which its workers agree.
namespace tensorwell::internal {

// Returns NOT_FOUND if the store has no plan.
absl::StatusOr<Plan> ReadStoredPlan(Store& store);

// As Plan::Load, for a file in a store.
absl::StatusOr<Plan> ReadPlanFile(Store& store, const std::string& name);

// Returns the store's plan, which must be the same as `plan` but may have another format version.
// Returns NOT_FOUND if the store has no plan and could take this one.
absl::StatusOr<Plan> MatchStoredPlan(const Plan& plan, Store& store);

// As MatchStoredPlan, but stores the plan if there is none.
absl::StatusOr<Plan> AgreeOnPlan(const Plan& plan, Store& store);

}  // namespace tensorwell::internal

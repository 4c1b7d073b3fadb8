#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "tensorwell/client/cli/command.h"
#include "tensorwell/client/client.h"
#include "tensorwell/core/datasets/dataset.h"
#include "tensorwell/core/files/compare.h"

// Reading a plan from the command line, and writing or verifying a file with all of its tensors.
namespace tensorwell::cli {

// --dim, for every command that takes a plan.
Flag DimFlag();

// Refuses --dim without --plan.
absl::Status CheckDimsHavePlan(const Arguments& arguments);

// The plan that the flag or positional argument `name` gives, with the changes of --dim. Also
// reports its warnings.
absl::StatusOr<Plan> PlanFromFlag(const Arguments& arguments, const std::string& name);

// Takes shards from `client`, which must outlive the result.
BatchSource BatchSourceFrom(const Client& client);

// `gen --plan`.
absl::Status WritePlanFile(const Arguments& arguments);

// `verify`, for every tensor of a .safetensors file: compares them with --plan if it is given, and
// otherwise with their recipes in the file.
absl::Status VerifyPlanFile(const Arguments& arguments, const std::string& path,
                            const std::optional<Tolerance>& tolerance);

}  // namespace tensorwell::cli

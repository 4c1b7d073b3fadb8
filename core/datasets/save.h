#pragma once

#include <filesystem>
#include <string>

#include "absl/status/status.h"
#include "tensorwell/core/datasets/dataset.h"
#include "tensorwell/core/files/output_file.h"

namespace tensorwell {

// Streams all of a plan's tensors into one .safetensors file, with their recipes, in constant
// memory and whatever the plan's format. It uses only `read`, `batch_source` and `on_progress` from
// `options`.
absl::Status SavePlan(const Plan& plan, const std::filesystem::path& path,
                      const DatasetOptions& options = {}, const OutputOptions& output = {});

// The same, as the file `name` of a store.
absl::Status SavePlanIn(const Plan& plan, Store& store, const std::string& name,
                        const DatasetOptions& options = {});

}  // namespace tensorwell

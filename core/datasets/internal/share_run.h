#pragma once

#include "absl/status/statusor.h"
#include "tensorwell/core/datasets/dataset.h"

namespace tensorwell::internal {

enum class Task { kWrite, kVerify, kRepair };

// Does one task to each file of a share, several at a time, and reports in order.
absl::StatusOr<DatasetReport> RunShare(const Plan& plan, Store& store, Task task,
                                       const Share& share, const DatasetOptions& options);

}  // namespace tensorwell::internal

#pragma once

#include "absl/status/statusor.h"
#include "tensorwell/core/datasets/dataset.h"

namespace tensorwell::internal {

enum class Task { kWrite, kVerify, kRepair };

// Does one task to each shard of a share, in order.
absl::StatusOr<DatasetReport> RunShare(const Dataset& dataset, Task task, const Share& share,
                                       const DatasetOptions& options);

}  // namespace tensorwell::internal

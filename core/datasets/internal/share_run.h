#pragma once

#include "absl/status/statusor.h"
#include "tensorwell/core/datasets/dataset.h"

namespace tensorwell::internal {

enum class ShareAction { kWrite, kVerify, kRepair };

// Writes, verifies or repairs each file of a share, several at a time, and reports in order.
absl::StatusOr<DatasetReport> RunShare(const Plan& plan, Store& store, ShareAction action,
                                       const Share& share, const DatasetOptions& options);

}  // namespace tensorwell::internal

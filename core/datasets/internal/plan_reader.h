#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/datasets/plan.h"

namespace tensorwell::internal {

struct ResolvedPlan {
  uint64_t seed = 0;
  FileFormat format = FileFormat::kNpy;
  uint64_t shard_bytes = kDefaultShardBytes;
  std::vector<PlannedTensor> tensors;
  uint64_t shard_count = 0;
  uint64_t byte_size = 0;
  std::vector<std::string> warnings;  // Of its recipes' text.
};

// Checks a typed or stored plan, resolves its recipes, and cuts its tensors.
absl::StatusOr<ResolvedPlan> ResolvePlan(std::string_view text, const TensorLoader& loader);

}  // namespace tensorwell::internal

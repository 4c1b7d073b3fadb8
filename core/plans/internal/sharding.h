#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "tensorwell/core/plans/internal/resolved_plan.h"

// How a plan's tensors are cut into shards, and what the shards are called. A stored plan records
// the result, so each format version fixes these rules for ever.
namespace tensorwell::internal {

// Consecutive rows of a tensor.
struct Piece {
  const PlannedTensor* tensor = nullptr;
  Range range = {};
  Window window = {};  // Resolved.
  uint64_t byte_size = 0;
};

Piece RowsOf(const PlannedTensor& tensor, uint64_t first_row, uint64_t row_count);

// The size of a tensor's data in each of its shards but the last.
uint64_t FullShardBytes(const PlannedTensor& tensor);

// UNIMPLEMENTED for the version of a later release.
absl::Status CheckFormatVersion(uint64_t version);

// Checks `shard_bytes` and `rows_per_shard`.
absl::Status CheckShardSize(const ResolvedPlan& plan);

// Gives each tensor its shards. If the format cannot hold one, it changes nothing.
absl::Status CutIntoShards(ResolvedPlan& plan);

std::string ShardPath(const ResolvedPlan& plan, uint64_t index);
Shard ShardAt(const ResolvedPlan& plan, uint64_t index);

// The tensors that have rows in a shard. Only a checkpoint's shards hold more than one.
std::span<const PlannedTensor> TensorsIn(const ResolvedPlan& plan, uint64_t index);

// The shard that is stored under this name, if any is.
std::optional<uint64_t> FindShard(const ResolvedPlan& plan, std::string_view path);

// Null if there is none.
const PlannedTensor* FindTensor(const ResolvedPlan& plan, std::string_view name);

// The tensor whose folder the file is in, or null.
const PlannedTensor* FindTensorOfFolder(const ResolvedPlan& plan, std::string_view path);

}  // namespace tensorwell::internal

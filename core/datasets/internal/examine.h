#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "tensorwell/core/datasets/internal/contents.h"
#include "tensorwell/core/datasets/internal/shard_finder.h"
#include "tensorwell/core/files/store.h"

namespace tensorwell::internal {

// For a file whose size is not the planned one.
BadShard WrongSize(const PlannedFile& file, uint64_t size);

// Compares a store's files with the plan's, bit for bit. Thread-safe.
class Examiner {
 public:
  Examiner(const ResolvedPlan& plan, Store& store) : plan_(plan), store_(store) {}

  // Absent if the file is right. The result's `index` and `path` are left for the caller. An error
  // is the source's: a file that cannot be read is a bad one.
  absl::StatusOr<std::optional<BadShard>> Examine(const PlannedFile& planned, Contents& contents);

 private:
  using File = std::shared_ptr<const ReadableFile>;

  absl::StatusOr<std::optional<BadShard>> Diagnose(const PlannedFile& planned, Contents& contents);
  absl::StatusOr<std::string> FindShardIn(const File& file, const PlannedFile& planned,
                                          Contents& contents);

  const ResolvedPlan& plan_;
  Store& store_;
  std::once_flag indexed_;
  std::optional<ShardFinder> finder_;  // Made for the first shard with the wrong data.
};

}  // namespace tensorwell::internal

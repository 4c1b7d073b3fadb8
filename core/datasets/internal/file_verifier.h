#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "tensorwell/core/datasets/internal/content_producer.h"
#include "tensorwell/core/datasets/internal/shard_finder.h"
#include "tensorwell/core/files/store.h"

namespace tensorwell::internal {

// Describes a file whose size is not the planned one.
BadShard WrongSize(const PlannedFile& file, uint64_t size);

// Compares a store's files with the plan's, bit for bit. Thread-safe.
class FileVerifier {
 public:
  FileVerifier(const ResolvedPlan& plan, Store& store) : plan_(plan), store_(store) {}

  // Returns nothing if the file is right. The caller fills in the result's `index` and `path`. A
  // file that cannot be read is reported as bad, so an error means that `producer` failed.
  absl::StatusOr<std::optional<BadShard>> Verify(const PlannedFile& planned,
                                                 ContentProducer& producer);

 private:
  using File = std::shared_ptr<const ReadableFile>;

  absl::StatusOr<std::optional<BadShard>> Diagnose(const PlannedFile& planned,
                                                   ContentProducer& producer);
  absl::StatusOr<std::string> FindShardIn(const File& file, const PlannedFile& planned,
                                          ContentProducer& producer);

  const ResolvedPlan& plan_;
  Store& store_;
  std::once_flag indexed_;
  std::optional<ShardFinder> finder_;  // Made for the first shard with the wrong data.
};

}  // namespace tensorwell::internal

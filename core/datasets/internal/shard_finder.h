#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "tensorwell/core/cancellation.h"
#include "tensorwell/core/files/readable_file.h"
#include "tensorwell/core/plans/internal/resolved_plan.h"

namespace tensorwell::internal {

// Tells which shards a misplaced file might be, by their shape and first bytes, or in a checkpoint
// by their header. It only improves a report, so its time and memory are capped, and it may miss.
class ShardFinder {
 public:
  // Indexes the shards nearest to `center`.
  ShardFinder(const ResolvedPlan& plan, uint64_t center, const Cancellation* cancellation);

  // A few indices at most. The caller must compare the rest of the data.
  std::vector<uint64_t> CandidatesFor(const std::shared_ptr<const ReadableFile>& file) const;

 private:
  const ResolvedPlan& plan_;
  std::vector<std::pair<size_t, uint64_t>> index_;  // Fingerprints and shards, sorted.
};

}  // namespace tensorwell::internal

#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <utility>
#include <vector>

#include "tensorwell/core/cancellation.h"
#include "tensorwell/core/datasets/plan.h"

namespace tensorwell::internal {

// Tells which shards a misplaced file might be, by their dtype, shape and first bytes. It only
// improves a report, so its time and memory are capped, and it may miss.
class ShardFinder {
 public:
  // Indexes the shards nearest to `center`.
  ShardFinder(const Plan& plan, uint64_t center, const Cancellation* cancellation);

  // A few indices at most. The caller must compare the rest of the data.
  std::vector<uint64_t> CandidatesFor(const std::filesystem::path& file) const;

 private:
  std::vector<std::pair<size_t, uint64_t>> index_;  // Fingerprints and shards, sorted.
};

}  // namespace tensorwell::internal

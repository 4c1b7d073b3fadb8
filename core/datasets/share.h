#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorwell/core/plans/plan.h"

namespace tensorwell {

// The shards that one worker handles: first, first + step, ..., as far as they lie below `end` and
// in the plan. `{}` is all of them.
struct Share {
  uint64_t first = 0;
  uint64_t step = 1;
  uint64_t end = UINT64_MAX;

  static Share OfWorker(uint64_t index, uint64_t count) { return {.first = index, .step = count}; }
};

// Reads "I/N", where I counts from 0; or "auto", for what the variables of torchrun, Open MPI,
// MPICH or Slurm say. Of several, the first in that order counts.
absl::StatusOr<Share> ParseWorker(std::string_view text);

struct ShareSize {
  uint64_t shard_count = 0;
  uint64_t byte_size = 0;  // Without headers.
};

// Its time depends on the number of tensors, and not on the number of shards. The step must not be
// 0.
ShareSize MeasureShare(const Plan& plan, const Share& share);

}  // namespace tensorwell

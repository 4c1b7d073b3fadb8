#pragma once

#include <cstddef>
#include <cstdint>

#include "tensorwell/core/generator.h"
#include "tensorwell/server/scheduler/fill_task.h"

namespace tensorwell::server {

// In Cost's units, of which three million take about a millisecond.
inline constexpr uint64_t kInlineWork = 150'000;
inline constexpr uint64_t kBlockWork = 6'000'000;
inline constexpr uint64_t kHeavyWork = 60'000'000;

// Whether a window, which is not empty, holds consecutive elements of the tensor, in order.
bool IsContiguous(const Reader& reader);

struct BlockPlan {
  Lane lane = Lane::kPool;
  size_t block_elements = 0;
  size_t chunk_elements = 0;
};

// Sizes the blocks of a resolved range so that each takes a bounded time, or else picks a heavy
// lane. `work` is the work that is left. It excludes `skipped`, which is the work that an earlier
// range has saved by leaving a sequential reader part of the way there.
BlockPlan PlanBlocks(const Reader& reader, const Range& range, size_t chunk_bytes, uint64_t work,
                     uint64_t skipped = 0);

}  // namespace tensorwell::server

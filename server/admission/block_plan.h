#pragma once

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

// Sizes the task's blocks so that each takes a bounded time, or picks the lane for those that
// cannot. `task` has its range, its chunk size and its work, of which `skipped` has been done
// already: an earlier task left the reader part of the way there.
void PlanBlocks(const Reader& reader, uint64_t skipped, FillTask& task);

}  // namespace tensorwell::server

#pragma once

#include "absl/numeric/int128.h"
#include "tensorwell/core/generator.h"
#include "tensorwell/server/scheduler/job.h"

namespace tensorwell::server {

// Sizes the job's blocks so that each takes a bounded time, or picks the lane for those that
// cannot. `job` has its range and its chunk size, and `work` is that of the whole range.
void PlanBlocks(const Reader& reader, absl::uint128 work, Job& job);

}  // namespace tensorwell::server

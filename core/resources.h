#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"

namespace tensorwell {

// The CPUs that this process may use: its affinity mask, capped by a container's CPU quota.
int AvailableCpuCount();

// RESOURCE_EXHAUSTED if `bytes` is more than the machine, or its container, has. A system that
// overcommits would grant that much, and kill the process as it was filled.
absl::Status CheckFitsInMemory(uint64_t bytes);

// RESOURCE_EXHAUSTED for want of memory, which can then be told from a full disk's.
absl::Status OutOfMemory(std::string_view message);
bool IsOutOfMemory(const absl::Status& status);

}  // namespace tensorwell

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace tensorwell {

// This release, as "0.1.0".
std::string_view LibraryVersion();

// The CPUs that this process may use: its affinity mask, capped by a container's CPU quota.
int AvailableCpuCount();

// RESOURCE_EXHAUSTED if `bytes` is more than the machine, or its container, has. A system that
// overcommits would grant that much, and kill the process as it was filled.
absl::Status CheckFitsInMemory(uint64_t bytes);

// The instruction set that the kernels run on, such as "AVX2" or "NEON". It is the best that the
// CPU has, unless the variable TENSORWELL_VECTOR_TARGET names another of VectorTargets().
std::string VectorTarget();

// Those that were compiled in and that this CPU can run, best first. All give the same bytes.
std::vector<std::string> VectorTargets();

// Switches the whole process, for tests and benchmarks. No fill may be running.
absl::Status SetVectorTarget(std::string_view name);

}  // namespace tensorwell

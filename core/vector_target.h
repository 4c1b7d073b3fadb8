#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace tensorwell {

// The instruction set that the kernels run on, such as "AVX2" or "NEON". It is the best that the
// CPU has, unless the variable TENSORWELL_VECTOR_TARGET names another of VectorTargets().
std::string VectorTarget();

// Those that were compiled in and that this CPU can run, best first. All give the same bytes.
std::vector<std::string> VectorTargets();

// Switches the whole process, for tests and benchmarks. No fill may be running.
absl::Status SetVectorTarget(std::string_view name);

}  // namespace tensorwell

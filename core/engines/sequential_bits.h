#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "tensorwell/core/kernel/source.h"
#include "tensorwell/core/spec.h"

namespace tensorwell::internal {

// `bits` from SplitMix64, xoroshiro128+ or MT19937, starting `counter_offset` outputs in. The
// caller has checked that the dtype is an integer and the stream is 0; this checks the seed.
absl::StatusOr<Source> CompileSequentialBits(const Spec& spec, uint64_t scalar_count);

}  // namespace tensorwell::internal

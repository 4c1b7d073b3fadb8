#include "tensorwell/proto/checksum.h"

// Few builds of xxHash's library choose a vector target at run time, so it is compiled in: here for
// the baseline, SSE2 or NEON, and again in the two files beside this one.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace tensorwell {

namespace internal {
uint64_t ChecksumWithAvx2(const void* data, size_t size);
uint64_t ChecksumWithAvx512(const void* data, size_t size);
}  // namespace internal

uint64_t ChunkChecksum(std::span<const std::byte> data) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) {
    return internal::ChecksumWithAvx512(data.data(), data.size());
  }
  if (__builtin_cpu_supports("avx2")) return internal::ChecksumWithAvx2(data.data(), data.size());
#endif
  return XXH3_64bits(data.data(), data.size());
}

}  // namespace tensorwell

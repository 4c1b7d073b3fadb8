#include "tensorwell/proto/checksum.h"

#ifdef TENSORWELL_XXHASH_DISPATCH
#include <xxh_x86dispatch.h>  // Redefines XXH3_64bits as the version that picks a target.
#else
#define XXH_INLINE_ALL  // Vectorised for the baseline: SSE2 or NEON.
#include <xxhash.h>
#endif

namespace tensorwell {

uint64_t ChunkChecksum(std::span<const std::byte> data) {
  return XXH3_64bits(data.data(), data.size());
}

}  // namespace tensorwell

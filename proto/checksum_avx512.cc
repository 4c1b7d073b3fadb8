// Compiled with AVX-512, so it must define nothing inline that another file might share.

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstddef>
#include <cstdint>

namespace tensorwell::internal {

uint64_t ChecksumWithAvx512(const void* data, size_t size) { return XXH3_64bits(data, size); }

}  // namespace tensorwell::internal

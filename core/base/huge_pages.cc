#include "tensorwell/core/base/huge_pages.h"

#include <sys/mman.h>

#include <cstdint>

namespace tensorwell::internal {

void PreferHugePages(std::span<std::byte> memory) {
  if (!SuitsHugePages(memory.size())) return;
  const std::span aligned =
      memory.subspan(-reinterpret_cast<uintptr_t>(memory.data()) % kHugePageBytes);
  madvise(aligned.data(), aligned.size(), MADV_HUGEPAGE);
}

}  // namespace tensorwell::internal

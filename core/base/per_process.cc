#include "tensorwell/core/base/per_process.h"

#include <pthread.h>

namespace tensorwell::internal {

uint64_t ForkDepth() {
  static std::atomic<uint64_t> depth = 0;
  [[maybe_unused]] static const int kRegistered = pthread_atfork(nullptr, nullptr, [] { ++depth; });
  return depth;
}

}  // namespace tensorwell::internal

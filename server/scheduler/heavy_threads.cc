#include "tensorwell/server/scheduler/heavy_threads.h"

#include <sys/resource.h>
#include <unistd.h>

#include <system_error>
#include <utility>

namespace tensorwell::server {
namespace {

// Only Linux gives each thread its own priority. Failing to lower it costs only fairness.
void LowerThreadPriority() {
#ifdef __linux__
  setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, gettid()) + 10);
#endif
}

}  // namespace

bool HeavyThreads::Start(std::function<void(Handle)> work) {
  const auto self = running_.emplace(running_.end());
  try {
    *self = std::jthread([self, work = std::move(work)] {
      LowerThreadPriority();
      work(self);
    });
  } catch (const std::system_error&) {
    running_.erase(self);
    return false;
  }
  return true;
}

HeavyThreads::Threads HeavyThreads::TakeRetired() { return std::exchange(retired_, {}); }

}  // namespace tensorwell::server

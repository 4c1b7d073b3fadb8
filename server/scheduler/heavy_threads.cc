#include "tensorwell/server/scheduler/heavy_threads.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <exception>
#include <utility>

namespace tensorwell::server {
namespace {

// Only Linux gives each thread its own priority. Failing to lower it costs only fairness.
void LowerThreadPriority([[maybe_unused]] int steps) {
#ifdef __linux__
  setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, gettid()) + steps);
#endif
}

}  // namespace

bool HeavyThreads::Start(size_t siblings, std::function<void(Handle)> work) {
  // Five steps leave a third of the weight, and the system stops at nineteen.
  const int steps = 5 * static_cast<int>(std::min<size_t>(siblings, 4));
  const auto self = running_.emplace(running_.end());
  try {
    *self = std::jthread([self, steps, work = std::move(work)] {
      LowerThreadPriority(steps);
      work(self);
    });
  } catch (const std::exception&) {
    running_.erase(self);
    return false;
  }
  return true;
}

HeavyThreads::Threads HeavyThreads::TakeRetired() { return std::exchange(retired_, {}); }

}  // namespace tensorwell::server

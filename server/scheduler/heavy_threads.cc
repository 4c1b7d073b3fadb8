#include "tensorwell/server/scheduler/heavy_threads.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <exception>
#include <utility>

namespace tensorwell::server {
namespace {

// Only Linux gives each thread its own priority. Failing to lower it costs only fairness.
void LowerThreadPriority([[maybe_unused]] int steps) {
#ifdef __linux__
  // The first version of the kernel's sched_attr, which Debian 12's C library does not declare.
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice_ns, deadline, period;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) != 0) return;
  attributes.nice += steps;
  // From Linux 6.12, a waking thread waits for this one's slice to end, unless its own is shorter.
  attributes.slice_ns = 20'000'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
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

#pragma once

#include <chrono>
#include <ctime>
#include <utility>

namespace tensorwell::server {

// The CPU time that this thread has taken since it last called this.
inline std::chrono::nanoseconds TakeThreadCpuTime() {
  thread_local std::chrono::nanoseconds taken{0};
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  const auto total = std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
  return total - std::exchange(taken, total);
}

}  // namespace tensorwell::server

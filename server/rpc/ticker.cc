#include "tensorwell/server/rpc/ticker.h"

#include <new>
#include <utility>
#include <vector>

namespace tensorwell::server {

void Ticker::Add(std::shared_ptr<Listener> listener) {
  const std::lock_guard lock(mutex_);
  listeners_.insert(std::move(listener));
  if (parked_) changed_.notify_one();
}

void Ticker::Remove(const std::shared_ptr<Listener>& listener) {
  const std::lock_guard lock(mutex_);
  listeners_.erase(listener);
}

void Ticker::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    parked_ = true;
    if (listeners_.empty()) changed_.wait(lock, stop, [&] { return !listeners_.empty(); });
    parked_ = false;
    changed_.wait_for(lock, stop, kPeriod, [] { return false; });
    try {
      const std::vector due(listeners_.begin(), listeners_.end());
      lock.unlock();
      for (const std::shared_ptr<Listener>& listener : due) listener->Tick(Clock::now());
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next tick will do.
    }
  }
}

}  // namespace tensorwell::server

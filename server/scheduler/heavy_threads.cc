#include "tensorwell/server/scheduler/heavy_threads.h"

#include <exception>
#include <utility>

namespace tensorwell::server {

bool HeavyThreads::Start(std::function<void(Handle)> work) {
  const auto self = running_.emplace(running_.end());
  try {
    *self = std::jthread([self, work = std::move(work)] { work(self); });
  } catch (const std::exception&) {
    running_.erase(self);
    return false;
  }
  return true;
}

HeavyThreads::Threads HeavyThreads::TakeRetired() { return std::exchange(retired_, {}); }

void HeavyTurn::Lend(std::unique_lock<std::mutex>& lock) {
  if (state_ != State::kWaiting) return;
  Become(State::kLent);
  changed_.wait(lock, [&] { return state_ != State::kLent; });
  if (changed_.wait_for(lock, kLength, [&] { return state_ != State::kRunning; })) return;
  // It usually stops within microseconds. If it does not, it runs on, and is charged when it does.
  state_ = State::kExpired;
  changed_.wait_for(lock, kLength, [&] { return state_ != State::kExpired; });
}

void HeavyTurn::Await(std::unique_lock<std::mutex>& lock) {
  Become(State::kWaiting);
  changed_.wait(lock, [&] { return state_ == State::kLent || released_; });
  Become(State::kRunning);
}

void HeavyTurn::Release() {
  released_ = true;
  changed_.notify_all();
}

void HeavyTurn::Become(State state) {
  state_ = state;
  changed_.notify_all();
}

}  // namespace tensorwell::server

#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

// A step that may take any time would hold a pool thread against everyone else. So its stream gets
// a thread of its own, which can be paused in the middle of the step. That thread runs only while a
// pool thread waits in its place, so it takes the same turns as all other work.
namespace tensorwell::server {

// Not thread-safe: every call needs the same lock.
class HeavyThreads {
 public:
  using Threads = std::list<std::jthread>;
  using Handle = Threads::iterator;

  size_t running() const { return running_.size(); }

  // False if the system has no thread to give. `work` must end by retiring its handle.
  bool Start(std::function<void(Handle)> work);
  void Retire(Handle thread) { retired_.splice(retired_.end(), running_, thread); }

  // Destroying these joins them, so release the lock first.
  Threads TakeRetired();

 private:
  Threads running_;
  Threads retired_;
};

// Passes turns from the pool's threads to one heavy thread. All but `held` need the same lock.
class HeavyTurn {
 public:
  static constexpr std::chrono::milliseconds kLength{2};

  // For a pool thread. If the heavy thread is waiting, returns when it has had its turn.
  void Lend(std::unique_lock<std::mutex>& lock);

  // For the heavy thread. Await returns when a turn is lent, and at once after Release.
  bool held() const { return state_.load(std::memory_order_relaxed) == State::kRunning; }
  void Await(std::unique_lock<std::mutex>& lock);
  void GiveBack() { Become(State::kIdle); }

  // Lets a thread whose work is cancelled run to its end.
  void Release();

 private:
  enum class State { kIdle, kWaiting, kLent, kRunning, kExpired };

  void Become(State state);

  std::atomic<State> state_ = State::kIdle;
  bool released_ = false;
  std::condition_variable changed_;
};

}  // namespace tensorwell::server

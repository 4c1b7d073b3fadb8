#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_set>

#include "tensorwell/server/scheduler/limits.h"

namespace tensorwell::server {

// A coarse clock for the calls that need one. Its thread sleeps while none does. Thread-safe.
class Ticker {
 public:
  static constexpr Duration kPeriod{20};

  class Listener {
   public:
    virtual ~Listener() = default;
    // Called with no lock held. A last call may still come just after Remove.
    virtual void Tick(Clock::time_point now) = 0;
  };

  void Add(std::shared_ptr<Listener> listener);
  void Remove(const std::shared_ptr<Listener>& listener);

 private:
  void Run(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::unordered_set<std::shared_ptr<Listener>> listeners_;
  bool parked_ = false;
  std::jthread thread_{[this](const std::stop_token& stop) { Run(stop); }};
};

}  // namespace tensorwell::server

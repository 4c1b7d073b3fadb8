#pragma once

#include <atomic>

namespace tensorwell {

// Asks work in progress to stop. Cancel() is safe from any thread, and from a signal handler.
class Cancellation {
 public:
  // Is told each time that the work asks, on the work's thread. It can pause the work by blocking.
  class Observer {
   public:
    virtual void OnCheck() = 0;

   protected:
    ~Observer() = default;
  };

  void Cancel() { cancelled_.store(true, std::memory_order_relaxed); }

  bool cancelled() const {
    if (observer_ != nullptr) observer_->OnCheck();
    return cancelled_.load(std::memory_order_relaxed);
  }

  // Not while work is in progress. Null removes it.
  void set_observer(Observer* observer) { observer_ = observer; }

 private:
  Observer* observer_ = nullptr;
  std::atomic<bool> cancelled_ = false;
};

inline bool IsCancelled(const Cancellation* cancellation) {
  return cancellation != nullptr && cancellation->cancelled();
}

}  // namespace tensorwell

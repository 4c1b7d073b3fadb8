#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace tensorwell::internal {

// How many forks lie between the first process and this one. What a thread had begun at a lesser
// depth will never be finished.
uint64_t ForkDepth();

// A T that is made on first use, and again in a forked child. The parent's is abandoned there,
// since one of its threads may have been changing it, or holding its lock. Threads may share this.
template <class T>
class PerProcess {
 public:
  PerProcess() = default;
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() {
    if (const Slot* slot = slot_; IsOwn(slot)) delete slot;
  }

  T& Get() const {
    Slot* slot = slot_;
    if (IsOwn(slot)) return slot->value;
    auto fresh = std::make_unique<Slot>();
    return (slot_.compare_exchange_strong(slot, fresh.get()) ? fresh.release() : slot)->value;
  }

 private:
  struct Slot {
    const uint64_t fork_depth = ForkDepth();
    T value;
  };

  static bool IsOwn(const Slot* slot) { return slot != nullptr && slot->fork_depth == ForkDepth(); }

  mutable std::atomic<Slot*> slot_ = nullptr;
};

}  // namespace tensorwell::internal

#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

namespace tensorwell::internal {

// Remembers two numbers about recent rows or blocks that are larger than a tile, so that each of
// their tiles need not go through all of one again. It saves time, and never changes a value.
//
// Thread-safe, and never waits, so it also survives a fork: a slot that is being written is a miss.
class Memo {
 public:
  using Value = std::array<double, 2>;

  static constexpr uint64_t kMaxSlots = 2048;

  // For keys below `key_count`. It takes its memory when it is first offered a value, since a plan
  // may hold many tensors that this process never reads.
  explicit Memo(uint64_t key_count) : count_(std::min<uint64_t>(key_count, kMaxSlots)) {}
  Memo(Memo&& other) noexcept : count_(other.count_), slots_(other.slots_.exchange(nullptr)) {}
  ~Memo() { delete[] slots_.load(); }

  uint64_t memory_bytes() const { return count_ * sizeof(Slot); }

  std::optional<Value> Find(uint64_t key) const {
    const Slot* slots = slots_;
    if (slots == nullptr) return std::nullopt;
    const Slot& slot = slots[key % count_];
    const uint64_t version = slot.version;
    const bool matches = slot.key == key;
    const Value value = {slot.value[0], slot.value[1]};
    if (version == 0 || version % 2 != 0 || !matches || slot.version != version)
      return std::nullopt;
    return value;
  }

  void Offer(uint64_t key, const Value& value) const {
    Slot& slot = Slots()[key % count_];
    uint64_t version = slot.version;
    if (version % 2 != 0 || !slot.version.compare_exchange_strong(version, version + 1)) return;
    slot.key = key;
    slot.value[0] = value[0];
    slot.value[1] = value[1];
    slot.version = version + 2;
  }

 private:
  struct Slot {
    std::atomic<uint64_t> version;  // Odd while it is being written, and 0 before the first time.
    std::atomic<uint64_t> key;
    std::array<std::atomic<double>, 2> value;
  };

  Slot* Slots() const {
    Slot* slots = slots_;
    if (slots != nullptr) return slots;
    auto made = std::make_unique<Slot[]>(count_);
    return slots_.compare_exchange_strong(slots, made.get()) ? made.release() : slots;
  }

  const uint64_t count_;
  mutable std::atomic<Slot*> slots_ = nullptr;
};

}  // namespace tensorwell::internal

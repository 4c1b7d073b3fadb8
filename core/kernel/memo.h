#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace tensorwell::internal {

// Remembers two numbers about recent rows or blocks that are larger than a tile, so that each of
// their tiles need not go through all of one again. It saves time, and never changes a value.
//
// Thread-safe, and never waits, so it also survives a fork: a slot that is being written is a miss.
class Memo {
 public:
  using Value = std::array<double, 2>;

  static constexpr uint64_t kMaxSlots = 2048;

  // For keys below `key_count`.
  explicit Memo(uint64_t key_count) : slots_(std::min<uint64_t>(key_count, kMaxSlots)) {}

  uint64_t memory_bytes() const { return slots_.size() * sizeof(Slot); }

  std::optional<Value> Find(uint64_t key) const {
    const Slot& slot = slots_[key % slots_.size()];
    const uint64_t version = slot.version;
    const bool matches = slot.key == key;
    const Value value = {slot.value[0], slot.value[1]};
    if (version == 0 || version % 2 != 0 || !matches || slot.version != version)
      return std::nullopt;
    return value;
  }

  void Offer(uint64_t key, const Value& value) const {
    Slot& slot = slots_[key % slots_.size()];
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

  mutable std::vector<Slot> slots_;
};

}  // namespace tensorwell::internal

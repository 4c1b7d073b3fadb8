#include "tensorwell/core/operands/row_cache.h"

#include <algorithm>
#include <chrono>
#include <list>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "tensorwell/core/kernel/read_failure.h"
#include "tensorwell/core/kernel/source.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/resources.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint64_t kBytesPerEntry = 320;

}  // namespace

struct RowCache::State {
  struct Entry {
    uint64_t row;
    Row value = nullptr;  // Null while it is being made.
    std::thread::id reader = {};
    Clock::time_point read_at = {};
    Clock::duration making_time = {};
  };
  using Entries = std::list<Entry>;

  // Threads on different rows would otherwise take turns to make them again for every tile. To wait
  // as long as a row took to make is at worst twice as slow as knowing the future.
  bool Evict() {
    const auto idle = std::ranges::find_if(entries, [now = Clock::now()](const Entry& entry) {
      return entry.value.use_count() == 1 && (entry.reader == std::this_thread::get_id() ||
                                              now - entry.read_at >= entry.making_time);
    });
    if (idle == entries.end()) return false;
    Erase(idle);
    return true;
  }

  void Erase(Entries::iterator entry) {
    by_row.erase(entry->row);
    entries.erase(entry);
  }

  Row Use(Entries::iterator entry) {
    entries.splice(entries.end(), entries, entry);
    entry->reader = std::this_thread::get_id();
    entry->read_at = Clock::now();
    return entry->value;
  }

  std::mutex mutex;
  Entries entries;  // The last to be read is last.
  std::map<uint64_t, Entries::iterator> by_row;
};

RowCache::RowCache(uint64_t row_count, uint64_t row_bytes, uint64_t most_rows, uint64_t most_bytes)
    : row_bytes_(row_bytes),
      capacity_(std::min(row_count, std::clamp<uint64_t>(most_bytes / (row_bytes + kBytesPerEntry),
                                                         2, most_rows))),
      holds_all_(capacity_ == row_count) {}

RowCache::~RowCache() = default;

uint64_t RowCache::memory_bytes() const {
  return SaturateWork((absl::uint128(row_bytes_) + kBytesPerEntry) * capacity_ + sizeof(State));
}

void RowCache::Wait(const Cancellation* cancellation) {
  ThrowIfCancelled(cancellation);
  std::this_thread::sleep_for(std::chrono::microseconds(100));
}

RowCache::Row RowCache::Find(uint64_t row, const Cancellation* cancellation,
                             absl::FunctionRef<Row()> make) const {
  State& state = state_.Get();
  State::Entries::iterator entry;
  for (;; Wait(cancellation)) {
    const std::lock_guard lock(state.mutex);
    if (const auto found = state.by_row.find(row); found != state.by_row.end()) {
      if (found->second->value != nullptr) return state.Use(found->second);
    } else if (state.entries.size() < capacity_ || state.Evict()) {
      entry = state.entries.insert(state.entries.end(), {row});
      state.by_row.emplace(row, entry);
      break;
    }
  }
  absl::Cleanup give_up = [&] {
    const std::lock_guard lock(state.mutex);
    state.Erase(entry);
  };
  if (!CheckFitsInMemory(row_bytes_).ok()) {
    throw ReadFailure(OutOfMemory(
        FormatText("a row must be made whole, but its %s do not fit in memory; use shorter rows",
                   FormatByteCount(row_bytes_))));
  }
  const Clock::time_point start = Clock::now();
  Row value = make();
  std::move(give_up).Cancel();
  const std::lock_guard lock(state.mutex);
  entry->value = std::move(value);
  entry->making_time = Clock::now() - start;
  return state.Use(entry);
}

}  // namespace tensorwell::internal

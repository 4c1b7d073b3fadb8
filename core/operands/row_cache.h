#pragma once

#include <cstdint>
#include <memory>
#include <type_traits>

#include "absl/functional/function_ref.h"
#include "tensorwell/core/base/per_process.h"
#include "tensorwell/core/cancellation.h"

namespace tensorwell::internal {

// Keeps the last few rows that had to be made whole, so that reading a tensor in order makes each
// once, however many threads and calls share the work. It saves time, and never changes a value.
//
// A thread waits for a row that another is making. If the cache is full of rows that other threads
// are still reading, it waits for those too, so its memory is bounded. A forked child starts empty.
class RowCache {
 public:
  // `row_bytes` is the most that a row takes, even while it is being made.
  // It keeps two rows even if they are past the limits.
  RowCache(uint64_t row_count, uint64_t row_bytes, uint64_t most_rows = 128,
           uint64_t most_bytes = uint64_t{32} << 20);
  RowCache(const RowCache&) = delete;
  RowCache& operator=(const RowCache&) = delete;
  ~RowCache();

  bool holds_all() const { return holds_all_; }
  uint64_t memory_bytes() const;

  // What `make()` returns, or has returned, for this row. Let go of it before asking for another.
  // Throws a ReadFailure if it is cancelled, or if the machine cannot hold the row.
  template <class Make>
  auto Get(uint64_t row, const Cancellation* cancellation, const Make& make) const {
    using T = const std::invoke_result_t<Make>;
    return std::static_pointer_cast<T>(
        Find(row, cancellation, [&] { return std::make_shared<T>(make()); }));
  }

  // Sleeps for a moment. It polls, because that is where a server pauses a thread.
  static void Wait(const Cancellation* cancellation);

 private:
  using Row = std::shared_ptr<const void>;
  struct State;

  Row Find(uint64_t row, const Cancellation* cancellation, absl::FunctionRef<Row()> make) const;

  uint64_t row_bytes_;
  uint64_t capacity_;
  bool holds_all_;
  PerProcess<State> state_;
};

}  // namespace tensorwell::internal

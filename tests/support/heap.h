#pragma once

#include <cstdint>

namespace tensorwell::test {

// Counts what `new` has handed out since this was made, with the allocator's overhead. A program
// that uses it links heap.cc. One at a time.
class HeapMeter {
 public:
  HeapMeter();

  int64_t held_bytes() const;
  // The most that was held since the last call.
  int64_t TakePeakBytes() const;

 private:
  int64_t start_;
};

// While it lives, this thread's allocations fail after the first `allowed`.
class AllocationLimit {
 public:
  explicit AllocationLimit(int64_t allowed);
  ~AllocationLimit();
};

}  // namespace tensorwell::test

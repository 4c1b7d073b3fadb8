#include "tensorwell/tests/support/heap.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <new>

namespace {

std::atomic<int64_t> held = 0;
std::atomic<int64_t> peak = 0;
thread_local int64_t allocations_left = INT64_MAX;

// What glibc takes for it.
int64_t Footprint(size_t size) {
  return static_cast<int64_t>(std::max<size_t>((size + 8 + 15) / 16 * 16, 32));
}

size_t HeaderBytes(std::align_val_t alignment) {
  return std::max(static_cast<size_t>(alignment), alignof(std::max_align_t));
}

// The size is kept in front of the block.
void* Allocate(size_t size, std::align_val_t alignment = {}) noexcept {
  if (--allocations_left < 0) return nullptr;
  const size_t header = HeaderBytes(alignment);
  void* start = nullptr;
  if (posix_memalign(&start, header, header + size) != 0) return nullptr;
  std::memcpy(start, &size, sizeof(size));
  peak = std::max<int64_t>(peak, held += Footprint(size));
  return static_cast<std::byte*>(start) + header;
}

void* AllocateOrThrow(size_t size, std::align_val_t alignment = {}) {
  if (void* block = Allocate(size, alignment)) return block;
  throw std::bad_alloc();
}

void Free(void* block, std::align_val_t alignment = {}) noexcept {
  if (block == nullptr) return;
  void* start = static_cast<std::byte*>(block) - HeaderBytes(alignment);
  size_t size = 0;
  std::memcpy(&size, start, sizeof(size));
  held -= Footprint(size);
  std::free(start);
}

}  // namespace

// Every form, as a sanitizer's own do not lead to the plain ones.
using std::align_val_t;
using std::nothrow_t;
void* operator new(size_t size) { return AllocateOrThrow(size); }
void* operator new[](size_t size) { return AllocateOrThrow(size); }
void* operator new(size_t size, align_val_t to) { return AllocateOrThrow(size, to); }
void* operator new[](size_t size, align_val_t to) { return AllocateOrThrow(size, to); }
void* operator new(size_t size, const nothrow_t&) noexcept { return Allocate(size); }
void* operator new[](size_t size, const nothrow_t&) noexcept { return Allocate(size); }
void operator delete(void* block) noexcept { Free(block); }
void operator delete[](void* block) noexcept { Free(block); }
void operator delete(void* block, size_t) noexcept { Free(block); }
void operator delete[](void* block, size_t) noexcept { Free(block); }
void operator delete(void* block, align_val_t to) noexcept { Free(block, to); }
void operator delete[](void* block, align_val_t to) noexcept { Free(block, to); }
void operator delete(void* block, size_t, align_val_t to) noexcept { Free(block, to); }
void operator delete[](void* block, size_t, align_val_t to) noexcept { Free(block, to); }

namespace tensorwell::test {

HeapMeter::HeapMeter() : start_(held) { peak = start_; }

int64_t HeapMeter::held_bytes() const { return held - start_; }
int64_t HeapMeter::TakePeakBytes() const { return peak.exchange(held) - start_; }

AllocationLimit::AllocationLimit(int64_t allowed) { allocations_left = allowed; }
AllocationLimit::~AllocationLimit() { allocations_left = INT64_MAX; }

}  // namespace tensorwell::test

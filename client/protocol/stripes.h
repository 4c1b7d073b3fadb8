#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tensorwell/core/generator.h"

// How a transfer is cut up for replicas. Offsets are in bytes, from the start of an item's window.
namespace tensorwell::client_internal {

// How much may wait for an earlier stripe before it can be visited.
inline constexpr uint64_t kMaxWaitingBytes = uint64_t{32} << 20;

// A range of a window. `reader` describes the window and its costs, and generates nothing.
struct TransferItem {
  const Reader* reader = nullptr;
  uint64_t begin = 0;
  uint64_t end = 0;
  std::span<std::byte> out = {};  // Where its bytes go, unless they are visited.

  Range RangeOf(uint64_t from, uint64_t to) const {
    const size_t size = reader->dtype().size();
    return {from / size, (to - from) / size};
  }
};

// `range` must have its count.
inline TransferItem ItemOf(const Reader& reader, const Range& range,
                           std::span<std::byte> out = {}) {
  const size_t size = reader.dtype().size();
  return {&reader, range.first * size, (range.first + range.count.value_or(0)) * size, out};
}

// Before a byte of an item. Only an empty item's end is a place in it: any other's is the next
// item's start.
struct Place {
  size_t item = 0;
  uint64_t offset = 0;

  friend auto operator<=>(const Place&, const Place&) = default;
};

// The start of an item. For one past the last, the end of them all.
inline Place StartOf(std::span<const TransferItem> items, size_t item) {
  return {item, item < items.size() ? items[item].begin : 0};
}

// About how long a stripe should be, in a transfer of `total_bytes` from several replicas.
uint64_t StripeBytes(uint64_t total_bytes, size_t usable_replicas, bool is_visited);

// Where a stripe of about `bytes` from `start` should end. It is longer where a cut would cost
// much.
Place EndOfStripe(std::span<const TransferItem> items, Place start, uint64_t bytes);

}  // namespace tensorwell::client_internal

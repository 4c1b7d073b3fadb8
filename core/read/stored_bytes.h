#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"

namespace tensorwell::internal {

// The bytes from `offset` on, which fill `out`.
struct ByteRange {
  uint64_t offset = 0;
  std::span<std::byte> out;

  uint64_t end() const { return offset + out.size(); }
};

// A whole tensor's row-major bytes, kept in files. It knows nothing of windows: the reader turns
// those into ranges.
class StoredBytes {
 public:
  // What reading is like there.
  struct Access {
    uint64_t gap_bytes;   // A gap up to this long is cheaper to read than to skip.
    uint64_t range_work;  // What one more range costs: see Cost.
    bool is_sequential;   // See Reader::sequential.
  };
  static constexpr Access kDisk = {
      .gap_bytes = 4 << 10, .range_work = 1 << 13, .is_sequential = false};
  static constexpr Access kNetwork = {
      .gap_bytes = 32 << 10, .range_work = 1 << 27, .is_sequential = true};

  virtual ~StoredBytes() = default;

  virtual Access access() const = 0;

  // Fills every range. They hold whole elements, are not empty, and are sorted by their offsets.
  // Several threads may call it at once.
  virtual absl::Status Read(std::span<const ByteRange> ranges) const = 0;
};

}  // namespace tensorwell::internal

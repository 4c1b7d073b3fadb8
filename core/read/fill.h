#pragma once

#include <cstddef>
#include <cstdint>

#include "tensorwell/core/cancellation.h"
#include "tensorwell/core/generator.h"
#include "tensorwell/core/kernel/source.h"
#include "tensorwell/core/read/layout.h"

// From a window's scalars to calls on a source.
namespace tensorwell::internal {

// The elements that a buffer of `bytes` takes from `first` on, or why Reader::Fill refuses it.
absl::StatusOr<Range> RangeToFill(const Reader& reader, uint64_t first, size_t bytes);

// Write the window's scalars [first, first + count) to `out`, which is aligned to a scalar.
struct FillOrder {
  const Layout& layout;
  size_t scalar_bytes;
  uint64_t first;
  uint64_t count;
  std::byte* out;
  const Cancellation* cancellation;
};

// Both return false if they were cancelled.
bool FillFromTiles(const TileSource& source, const FillOrder& order);
bool FillFromSequence(SequenceSource::Cursor& cursor, const FillOrder& order);

// Cost::work for the window's scalars [first, first + count).
absl::uint128 WorkOf(const TileSource& source, const Layout& layout, uint64_t count);
absl::uint128 WorkOf(const SequenceSource& source, const Layout& layout, uint64_t first,
                     uint64_t count);

// The most that FillFromSequence holds while it writes `count` scalars.
uint64_t SequenceScratchBytes(const Layout& layout, uint64_t count);

}  // namespace tensorwell::internal

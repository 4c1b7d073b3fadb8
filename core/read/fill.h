#pragma once

#include <cstddef>
#include <cstdint>

#include "tensorwell/core/cancellation.h"
#include "tensorwell/core/generator.h"
#include "tensorwell/core/kernel/source.h"
#include "tensorwell/core/read/layout.h"
#include "tensorwell/core/read/stored_bytes.h"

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

// Each returns false if it was cancelled, and may throw a ReadFailure.
bool FillFromTiles(const TileSource& source, const FillOrder& order);
bool FillFromSequence(SequenceSource::Cursor& cursor, const FillOrder& order);
bool FillFromStored(const StoredBytes& stored, const FillOrder& order, size_t element_bytes);

// Cost::work for the window's scalars [first, first + count).
absl::uint128 WorkOf(const TileSource& source, const Layout& layout, uint64_t count);
absl::uint128 WorkOf(const SequenceSource& source, const Layout& layout, uint64_t first,
                     uint64_t count);

Cost CostOf(const StoredBytes& stored, const Layout& layout, uint64_t count, size_t scalar_bytes);

// The most that FillFromSequence holds while it writes `count` scalars.
uint64_t SequenceScratchBytes(const Layout& layout, uint64_t count);

}  // namespace tensorwell::internal

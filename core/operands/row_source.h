#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "tensorwell/core/operands/input.h"

namespace tensorwell::internal {

// Rows of up to this many scalars are made again for each tile that needs them.
inline constexpr uint64_t kShortRow = 256;

// A tensor whose rows can only be made whole.
struct RowRule {
  DType dtype;  // A real one.
  Shape shape;  // With at least one axis.
  // What `make` reads, if anything, and how many of its scalars for each row.
  SharedSource reads = nullptr;
  uint64_t reads_per_row = 0;
  // Besides that. The scratch is what `make` holds on the heap for one row.
  double work_per_row = 0;
  absl::uint128 scratch_per_row = 0;
  // Writes `count` rows from `first` on: one row, or several of at most kTileScalars in all. It may
  // touch `out` up to a multiple of 32 scalars. Throws if it is cancelled.
  std::function<void(uint64_t first, size_t count, const Cancellation*, std::byte* out)> make;
};

Input MadeByRows(RowRule rule);

// How many rows a read must make, where it need not make one twice in a row. `remembered` is
// whether it need never make one twice.
double RowsToMake(const Demand& demand, uint64_t length, uint64_t row_count, bool remembered);

}  // namespace tensorwell::internal

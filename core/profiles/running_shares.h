#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "tensorwell/core/base/cancellation_poll.h"
#include "tensorwell/core/kernel/source.h"
#include "tensorwell/core/status.h"

// Drawing a category by looking for a uniform among the running sums of its row's weights.
namespace tensorwell::internal::profiles {

// Replaces each weight with its running sum over the whole sum, in W, and returns the whole sum.
// The row must not be empty. Fails only if cancelled.
template <class W>
absl::StatusOr<W> MakeRunningShares(std::span<W> row, const CancellationPoll& poll) {
  W sum = 0;
  for (W& share : row) {
    TW_RETURN_IF_ERROR(poll.Step());
    share = sum += share;
  }
  for (W& share : row) share /= sum;
  return sum;
}

// Sets each index to that of the first share in rows[i] for which `passed(share, u[i])` is false,
// or else of the last. `count` is at most kTileScalars.
template <class W, class Passed>
void SearchShares(const W* const* rows, size_t row_length, const double* u, size_t count,
                  Passed passed, uint64_t* indices) {
  const W* found[kTileScalars];
  std::copy_n(rows, count, found);
  // All the searches halve together, so that none waits for a load or guesses a branch.
  for (size_t length = row_length; length > 1; length -= length / 2) {
    const size_t half = length / 2;
    for (size_t i = 0; i < count; ++i) {
      found[i] += half * static_cast<size_t>(passed(found[i][half - 1], u[i]));
    }
  }
  for (size_t i = 0; i < count; ++i) indices[i] = found[i] - rows[i];
}

// For one of those searches. See Cost.
inline uint64_t SearchWork(size_t row_length) {
  return 8 * static_cast<uint64_t>(std::bit_width(row_length));
}

}  // namespace tensorwell::internal::profiles

#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "tensorwell/core/engines/planes.h"
#include "tensorwell/core/kernel/source.h"

namespace tensorwell::internal {

inline constexpr size_t kMaxPlanesPerTry = 6;

// Which planes a sampler reads. Try a reads `count` of them: first + a * stride + j * step.
struct PlaneSchedule {
  uint64_t first;
  size_t count;
  uint64_t step;
  uint64_t stride;
};

// For a sampler that takes `count` draws a try, starting at draw first + a * stride. Draw d is the
// planes 2d and 2d + 1, of which float32 needs only the first.
template <class W>
constexpr PlaneSchedule DrawSchedule(uint64_t first, size_t count, uint64_t stride) {
  if constexpr (sizeof(W) == 4) return {2 * first, count, 2, 2 * stride};
  return {2 * first, 2 * count, 1, 2 * stride};
}

// One try for `count` scalars, side by side. Every array is padded to a multiple of 32.
template <class T>
struct Try {
  size_t count = 0;
  const uint32_t (*words)[kTileScalars] = nullptr;        // The schedule's planes.
  const T* parameter = nullptr;                           // Null if it does not vary.
  T* values = nullptr;                                    // To fill in.
  std::array<uint64_t, kTileScalars / 64> rejected = {};  // To fill in: a bit a scalar.
};

// Writes `lane(i)` to `out` for each rejected i, in order, and returns how many there were.
template <class T, class Lane>
size_t ListRejected(const Try<T>& outcome, Lane lane, uint16_t* out) {
  size_t count = 0;
  for (size_t base = 0; base < outcome.count; base += 64) {
    uint64_t bits = outcome.rejected[base / 64];
    if (outcome.count - base < 64) bits &= (uint64_t{1} << (outcome.count - base)) - 1;
    for (; bits != 0; bits &= bits - 1) out[count++] = lane(base + std::countr_zero(bits));
  }
  return count;
}

// Fills `values` for the tile, with each scalar's first accepted try. The rejected scalars are
// gathered and retried together, so that the vectors stay full. T is float, double, uint32_t or
// uint64_t.
template <class T>
void SampleByRejection(const Planes& planes, const PlaneSchedule& schedule, const Tile& tile,
                       const T* parameter, absl::FunctionRef<void(Try<T>&)> attempt, T* values);

}  // namespace tensorwell::internal

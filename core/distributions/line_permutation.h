#pragma once

#include <cstdint>
#include <memory>

#include "tensorwell/core/engines/planes.h"

namespace tensorwell::internal {

// Up to this length, every order is equally likely.
inline constexpr uint64_t kGreatestRanked = 256;

// The `permutation` of docs/spec/stream.md: 0..n-1 in a random order, for each line of a tensor.
class LinePermutation {
 public:
  virtual ~LinePermutation() = default;

  // `lines` for indices that are all on line 0, which is quickest.
  static constexpr uint64_t kFirstLine[kTileScalars] = {};

  // Replaces each of up to kTileScalars `indices` by that element of its line's permutation. It is
  // fastest where neighbours share a line.
  virtual void Apply(const uint64_t* lines, uint64_t* indices, size_t count) const = 0;
};

// `planes` must outlive the result.
std::unique_ptr<const LinePermutation> NewLinePermutation(const Planes& planes, uint64_t n,
                                                          bool inverse);

// See Cost.
struct LineWork {
  uint64_t per_element = 0;  // Whose neighbours are on its line.
  uint64_t per_line = 0;     // Besides that, for an element that is alone on its line.
  uint64_t per_run = 0;      // Besides that, for a few elements of one line.
};
LineWork LinePermutationWork(uint64_t n, bool inverse);

}  // namespace tensorwell::internal

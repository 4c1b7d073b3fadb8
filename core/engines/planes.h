#pragma once

#include <cstdint>
#include <memory>

#include "absl/numeric/int128.h"
#include "tensorwell/core/kernel/source.h"
#include "tensorwell/core/spec.h"

namespace tensorwell::internal {

// A tensor's random words: scalar i owns word i of every plane. Thread-safe.
class Planes {
 public:
  virtual ~Planes() = default;

  // Four words for each of the tile's groups, up to its padding.
  virtual void Read(uint64_t plane, const Tile& tile, uint32_t* out) const = 0;

  // The counter after a tensor that uses this many words of each plane.
  virtual absl::uint128 CounterAfter(absl::uint128 words) const = 0;
};

// For Philox4x32 or Threefry2x32.
std::unique_ptr<const Planes> MakePlanes(Engine engine, uint64_t seed, absl::uint128 counter);

}  // namespace tensorwell::internal

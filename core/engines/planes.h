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

// For Philox4x32, ARS7 or Threefry2x32. Its plane 0 is the stream's `first_plane`.
std::unique_ptr<const Planes> MakePlanes(Engine engine, uint64_t seed, absl::uint128 counter,
                                         uint64_t first_plane = 0);

// Each step that draws has a numbered group of planes, which no distribution reaches, and so do
// shared lengths. The numbers are part of the stream.
inline constexpr uint64_t kLengthsPlaneGroup = 4;

// For a step that has `earlier` others of the same name before it.
constexpr uint64_t FirstPlaneOf(uint64_t group, uint64_t earlier) {
  return uint64_t{1} << 63 | group << 48 | earlier << 32;
}

// Any consecutive words of one plane, and nothing past them.
void ReadWords(const Planes& planes, uint64_t plane, uint64_t first, size_t count, uint32_t* out);

// Words `indices[0]`, `indices[1]`, ... of one plane.
void GatherWords(const Planes& planes, uint64_t plane, const uint64_t* indices, size_t count,
                 uint32_t* out);

}  // namespace tensorwell::internal

#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "absl/numeric/int128.h"
#include "absl/status/status.h"
#include "tensorwell/core/kernel/source.h"

// Sources made from an engine and a function that turns its words into scalars.
namespace tensorwell::internal {

// Makes `count` scalars from the words that they own. `count` is a multiple of 16, and at most
// kTileScalars.
template <class Word>
using Convert = std::function<void(const Word* words, size_t count, std::byte* out)>;

// A TileSource, as its parts.
struct TileRule {
  size_t group_scalars = kGroupScalars;
  uint64_t work_per_scalar = 1;
  uint64_t work_per_run = 0;
  uint64_t table_bytes = 0;  // That `sample` holds.
  absl::uint128 next_counter = 0;
  std::function<void(const Tile& tile, std::byte* out)> sample = {};
};
Source MakeSource(TileRule rule);

// A sequential engine's rule by which every group of scalars takes the same number of outputs,
// so that a jump reaches any of them.
template <class Engine>
struct GroupRule {
  // Scalars from `first_scalar` on form groups of their own, which start at `position`.
  struct Restart {
    uint64_t first_scalar = 0;
    absl::uint128 position = 0;
  };

  uint64_t seed = 0;
  absl::uint128 position = 0;  // Of the first group's first output.
  std::optional<Restart> restart = {};

  uint64_t scalar_count = 0;
  size_t scalar_bytes = 0;
  size_t group_scalars = 1;  // A power of two, up to 16.
  size_t group_words = 1;    // At most twice the scalars.
  uint64_t work_per_scalar = 1;
  uint64_t table_bytes = 0;  // That the conversion holds.
  // One of these. The second is also told which scalar is the first.
  Convert<typename Engine::Word> convert = {};
  std::function<void(uint64_t first, const typename Engine::Word* words, size_t count,
                     std::byte* out)>
      convert_at = {};
};

// For Mt19937 and Xoroshiro128Plus. The next counter is the position after the last group.
template <class Engine>
Source MakeSource(GroupRule<Engine> rule);

// Refuses a seed of 2^32 or more.
absl::Status CheckMt19937Seed(uint64_t seed);

constexpr uint64_t DivideRoundingUp(uint64_t count, uint64_t divisor) {
  return count / divisor + (count % divisor != 0 ? 1 : 0);
}

}  // namespace tensorwell::internal

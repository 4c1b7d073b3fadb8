#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/numeric/int128.h"
#include "tensorwell/core/element/words.h"
#include "tensorwell/core/kernel/source.h"

namespace tensorwell::internal {

// One block. To skip ahead, pass a later counter.
constexpr std::array<uint32_t, 4> PhiloxBlock(uint64_t key, absl::uint128 counter) {
  return std::to_array(
      element::Philox(key, absl::Uint128High64(counter), absl::Uint128Low64(counter)).words);
}
static_assert(PhiloxBlock(0, 0)[0] == 0x6627E8D5, "Random123's known answer");

// The vector kernels. Each writes four words a block to `out`, padded as a tile is.

// Blocks `base + tile.group(i)`, wrapping at 2^128.
void PhiloxBlocks(uint64_t key, absl::uint128 base, const Tile& tile, uint32_t* out);

// Blocks `high[i] * 2^64 + low[i]`. Both arrays are readable up to the padding.
void PhiloxBlocksAt(uint64_t key, const uint64_t* low, const uint64_t* high, size_t count,
                    uint32_t* out);

// Blocks `(stream + i) * 2^64 + block`, with word w of each in `out[w][i]`, up to the padding. The
// streams must be below 2^32.
void PhiloxAcrossStreams(uint64_t key, uint64_t block, uint32_t stream, size_t count,
                         const std::array<uint32_t*, 4>& out);

}  // namespace tensorwell::internal

#pragma once

#include <cstdint>

#include "absl/numeric/int128.h"
#include "tensorwell/core/kernel/source.h"

// ARS with seven rounds, from the same paper as Philox: AES's round, with round keys that grow by a
// constant. `key` is the low half of its 128-bit key.
namespace tensorwell::internal {

// Writes four words for each of the blocks `base + tile.group(i)`, up to the tile's padding. The
// counter wraps at 2^128.
void ArsBlocks(uint64_t key, absl::uint128 base, const Tile& tile, uint32_t* out);

}  // namespace tensorwell::internal

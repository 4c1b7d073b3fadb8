#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// Threefry2x32-20, from the same paper as Philox. Keys and counters split low word first.
namespace tensorwell::internal {

// One block.
std::array<uint32_t, 2> ThreefryBlock(uint64_t key, uint64_t counter);

// Kernels touch their arrays up to a multiple of this many blocks.
inline constexpr size_t kThreefryPadding = 16;

// Blocks first, first + 1, ... (wrapping at 2^64), two words each.
void ThreefryBlocks(uint64_t key, uint64_t first, size_t count, uint32_t* out);

// Blocks counters[0], counters[1], ...
void ThreefryBlocksAt(uint64_t key, const uint64_t* counters, size_t count, uint32_t* out);

// Blocks whose counters start at `first`, and whose two words each move on by that word of `step`,
// with no carry. Their first words go to `out0`, and their second to `out1`.
void ThreefryInStep(uint64_t key, uint64_t first, uint64_t step, size_t count, uint32_t* out0,
                    uint32_t* out1);

}  // namespace tensorwell::internal

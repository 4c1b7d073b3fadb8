#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/numeric/int128.h"
#include "tensorwell/core/kernel/source.h"

// Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".
namespace tensorwell::internal {

inline constexpr uint32_t kPhiloxMultiplier0 = 0xD2511F53;
inline constexpr uint32_t kPhiloxMultiplier1 = 0xCD9E8D57;
inline constexpr uint32_t kPhiloxKeyStep0 = 0x9E3779B9;
inline constexpr uint32_t kPhiloxKeyStep1 = 0xBB67AE85;
inline constexpr int kPhiloxRounds = 10;

constexpr uint32_t Low32(uint64_t x) { return static_cast<uint32_t>(x); }
constexpr uint32_t High32(uint64_t x) { return static_cast<uint32_t>(x >> 32); }
constexpr uint64_t Join32(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }

// One block. To skip ahead, pass a later counter.
constexpr std::array<uint32_t, 4> PhiloxBlock(uint64_t key, absl::uint128 counter) {
  const uint64_t low = absl::Uint128Low64(counter);
  const uint64_t high = absl::Uint128High64(counter);
  std::array<uint32_t, 4> x = {Low32(low), High32(low), Low32(high), High32(high)};
  uint32_t k0 = Low32(key);
  uint32_t k1 = High32(key);
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t p = uint64_t{kPhiloxMultiplier0} * x[0];
    const uint64_t q = uint64_t{kPhiloxMultiplier1} * x[2];
    x = {High32(q) ^ x[1] ^ k0, Low32(q), High32(p) ^ x[3] ^ k1, Low32(p)};
    k0 += kPhiloxKeyStep0;
    k1 += kPhiloxKeyStep1;
  }
  return x;
}
static_assert(PhiloxBlock(0, 0)[0] == 0x6627E8D5, "Random123's known answer");

// The vector kernels. Each writes four words a block to `out`, padded as a tile is.

// Blocks `base + tile.group(i)`, wrapping at 2^128.
void PhiloxBlocks(uint64_t key, absl::uint128 base, const Tile& tile, uint32_t* out);

// Blocks `high[i] * 2^64 + low[i]`. Both arrays are readable up to the padding.
void PhiloxBlocksAt(uint64_t key, const uint64_t* low, const uint64_t* high, size_t count,
                    uint32_t* out);

}  // namespace tensorwell::internal

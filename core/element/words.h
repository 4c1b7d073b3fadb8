#pragma once

#include <cstdint>

#include "tensorwell/core/base/exact.h"

// Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3",
// and the planes that docs/spec/stream.md makes of it.
namespace tensorwell::internal {

inline constexpr uint32_t kPhiloxMultiplier0 = 0xD2511F53;
inline constexpr uint32_t kPhiloxMultiplier1 = 0xCD9E8D57;
inline constexpr uint32_t kPhiloxKeyStep0 = 0x9E3779B9;
inline constexpr uint32_t kPhiloxKeyStep1 = 0xBB67AE85;
inline constexpr int kPhiloxRounds = 10;

TW_PORTABLE constexpr uint32_t Low32(uint64_t x) { return static_cast<uint32_t>(x); }
TW_PORTABLE constexpr uint32_t High32(uint64_t x) { return static_cast<uint32_t>(x >> 32); }
TW_PORTABLE constexpr uint64_t Join32(uint32_t high, uint32_t low) {
  return uint64_t{high} << 32 | low;
}

namespace element {

struct Block {
  uint32_t words[4];

  // Selects, since indexing would move a device's words from registers to memory.
  TW_PORTABLE constexpr uint32_t operator[](int i) const {
    return i < 2 ? (i == 0 ? words[0] : words[1]) : (i == 2 ? words[2] : words[3]);
  }
};

TW_PORTABLE constexpr uint32_t HighOfProduct(uint32_t a, uint32_t b) {
#if defined(__CUDA_ARCH__)
  // For a 64-bit product, nvcc adds an instruction that does nothing.
  if (!__builtin_is_constant_evaluated()) return __umulhi(a, b);
#endif
  return High32(uint64_t{a} * b);
}

// The block for the counter high * 2^64 + low.
TW_PORTABLE constexpr Block Philox(uint64_t key, uint64_t high, uint64_t low) {
  Block x = {{Low32(low), High32(low), Low32(high), High32(high)}};
  uint32_t k0 = Low32(key);
  uint32_t k1 = High32(key);
  TW_UNROLL
  for (int round = 0; round < kPhiloxRounds; ++round) {
    x = {{HighOfProduct(kPhiloxMultiplier1, x.words[2]) ^ x.words[1] ^ k0,
          kPhiloxMultiplier1 * x.words[2],
          HighOfProduct(kPhiloxMultiplier0, x.words[0]) ^ x.words[3] ^ k1,
          kPhiloxMultiplier0 * x.words[0]}};
    k0 += kPhiloxKeyStep0;
    k1 += kPhiloxKeyStep1;
  }
  return x;
}

TW_PORTABLE constexpr uint64_t PlaneKey(uint64_t seed, uint64_t plane) {
  if (plane == 0) return seed;
  constexpr uint64_t kKeyStream = 0x7477656C6C2D7631;  // "twell-v1"
  const Block block = Philox(seed, kKeyStream, plane);
  return Join32(block.words[1], block.words[0]);
}

// A tensor's words. Scalar i owns word i % 4 of group i / 4, in every plane.
struct Words {
  uint64_t seed;
  uint64_t stream;
  uint64_t offset;

  TW_PORTABLE Block Read(uint64_t plane, uint64_t group) const {
    return ReadWithKey(PlaneKey(seed, plane), group);
  }
  TW_PORTABLE Block ReadWithKey(uint64_t key, uint64_t group) const {
    const uint64_t low = offset + group;
    return Philox(key, stream + (low < group ? 1 : 0), low);
  }
};

}  // namespace element
}  // namespace tensorwell::internal

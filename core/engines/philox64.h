#pragma once

#include <array>
#include <cstdint>

#include "absl/numeric/int128.h"
#include "tensorwell/core/engines/philox.h"

namespace tensorwell::internal {

// One block of Philox4x64-10. Key and counter are given low word first. No vector unit that we
// target has the high half of a 64-bit product, so there is only this scalar form.
inline std::array<uint64_t, 4> Philox64Block(std::array<uint64_t, 2> key,
                                             std::array<uint64_t, 4> counter) {
  std::array<uint64_t, 4> x = counter;
#pragma GCC unroll 10
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const absl::uint128 p = absl::uint128(0xD2E7470EE14C6C93) * x[0];
    const absl::uint128 q = absl::uint128(0xCA5A826395121157) * x[2];
    x = {absl::Uint128High64(q) ^ x[1] ^ key[0], absl::Uint128Low64(q),
         absl::Uint128High64(p) ^ x[3] ^ key[1], absl::Uint128Low64(p)};
    key = {key[0] + 0x9E3779B97F4A7C15, key[1] + 0xBB67AE8584CAA73B};
  }
  return x;
}

}  // namespace tensorwell::internal

#pragma once

#include <cstdint>
#include <span>

#include "absl/numeric/int128.h"

namespace tensorwell::internal {

// O'Neill's PCG XSL RR 128/64, seeded through NumPy's SeedSequence as default_rng(seed) is.
class Pcg64 {
 public:
  explicit Pcg64(uint64_t seed);

  // Outputs first, first + 1, ... Reaching the first takes O(log first) multiplications.
  void Generate(absl::uint128 first, std::span<uint64_t> out) const;

 private:
  __uint128_t state_;  // The one that output 0 is made from.
  __uint128_t increment_;
};

}  // namespace tensorwell::internal

#pragma once

#include <cstdint>

namespace tensorwell::internal {

// Output `position` of SplitMix64, from Steele, Lea and Flood, "Fast splittable pseudorandom number
// generators". Its period is 2^64.
constexpr uint64_t SplitMix64(uint64_t seed, uint64_t position) {
  uint64_t z = seed + (position + 1) * 0x9E3779B97F4A7C15;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
  z = (z ^ z >> 27) * 0x94D049BB133111EB;
  return z ^ z >> 31;
}
static_assert(SplitMix64(0, 0) == 0xE220A8397B1DCDAF, "java.util.SplittableRandom's first output");

}  // namespace tensorwell::internal

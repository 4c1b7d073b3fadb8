#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tensorwell/core/engines/jump.h"

namespace tensorwell::internal {

// Blackman and Vigna's xoroshiro128+, with its original constants 55, 14 and 36, seeded through
// SplitMix64. The members mean what they do in Mt19937.
class Xoroshiro128Plus {
 public:
  using Word = uint64_t;

  static constexpr size_t kDegree = 128;
  static constexpr int64_t kLongestSkip = 512;
  static constexpr uint64_t kStepWork = 3;
  static constexpr uint64_t kPolynomialWork = 400'000;
  static constexpr uint64_t kMemoryBytes = 16;

  static Terms Characteristic();

  explicit Xoroshiro128Plus(uint64_t seed);

  void Generate(std::span<Word> out);
  void Skip(int64_t distance);
  void Jump(Terms polynomial);

 private:
  void Step();
  void StepBack();

  uint64_t s0_;
  uint64_t s1_;
};

}  // namespace tensorwell::internal

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "tensorwell/core/engines/jump.h"

namespace tensorwell::internal {

// Matsumoto and Nishimura's Mersenne Twister, as std::mt19937 defines it.
class Mt19937 {
 public:
  using Word = uint32_t;

  static constexpr size_t kStateWords = 624;

  // Of the characteristic polynomial.
  static constexpr size_t kDegree = 19937;
  // Beyond this distance, a jump by a known polynomial is faster than stepping.
  static constexpr int64_t kLongestSkip = int64_t{1} << 20;
  // The work (see Cost) of one step, and of making the polynomial for the longest jump.
  static constexpr uint64_t kStepWork = 1;
  static constexpr uint64_t kPolynomialWork = 30'000'000;
  // The most that it holds, which is during a jump.
  static constexpr uint64_t kMemoryBytes = (kDegree + 3 * kStateWords) * sizeof(Word);

  static Terms Characteristic();

  // Takes the seed's low 32 bits.
  explicit Mt19937(uint64_t seed);

  void Generate(std::span<Word> out);

  // Moves forward or back, in time linear in the distance.
  void Skip(int64_t distance);

  // Moves by the distance that a JumpPolynomial stands for.
  void Jump(Terms polynomial);

 private:
  // Consecutive words of the recurrence, untempered. The next output comes from block_[used_].
  alignas(64) std::array<Word, kStateWords> block_;
  size_t used_ = 0;
};

}  // namespace tensorwell::internal

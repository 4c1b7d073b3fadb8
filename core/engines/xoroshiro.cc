#include "tensorwell/core/engines/xoroshiro.h"

#include <bit>
#include <cstdint>
#include <span>

#include "tensorwell/core/engines/splitmix.h"

namespace tensorwell::internal {

Terms Xoroshiro128Plus::Characteristic() {
  // From the Berlekamp-Massey algorithm, on one bit of the state.
  static constexpr uint16_t kTerms[] = {
      0,  14, 15, 16,  21,  22,  23,  28,  29,  30,  31,  33,  37,  38,  40, 41,
      42, 45, 46, 49,  50,  52,  54,  55,  56,  57,  58,  59,  60,  62,  65, 67,
      71, 75, 76, 77,  78,  79,  80,  83,  85,  88,  89,  90,  91,  92,  93, 94,
      96, 98, 99, 101, 102, 103, 106, 107, 108, 109, 112, 114, 117, 118, 128};
  return kTerms;
}

Xoroshiro128Plus::Xoroshiro128Plus(uint64_t seed)
    : s0_(SplitMix64(seed, 0)), s1_(SplitMix64(seed, 1)) {}

inline void Xoroshiro128Plus::Step() {
  const uint64_t t = s0_ ^ s1_;
  s0_ = std::rotl(s0_, 55) ^ t ^ t << 14;
  s1_ = std::rotl(t, 36);
}

inline void Xoroshiro128Plus::StepBack() {
  const uint64_t t = std::rotr(s1_, 36);
  s0_ = std::rotr(s0_ ^ t ^ t << 14, 55);
  s1_ = t ^ s0_;
}

void Xoroshiro128Plus::Generate(std::span<Word> out) {
  Xoroshiro128Plus local = *this;  // `out` cannot alias it, so it stays in registers.
  for (Word& word : out) {
    word = local.s0_ + local.s1_;
    local.Step();
  }
  *this = local;
}

void Xoroshiro128Plus::Skip(int64_t distance) {
  for (; distance > 0; --distance) Step();
  for (; distance < 0; ++distance) StepBack();
}

void Xoroshiro128Plus::Jump(Terms polynomial) {
  uint64_t sum0 = 0;
  uint64_t sum1 = 0;
  int steps = 0;
  for (const int term : polynomial) {
    for (; steps < term; ++steps) Step();
    sum0 ^= s0_;
    sum1 ^= s1_;
  }
  s0_ = sum0;
  s1_ = sum1;
}

}  // namespace tensorwell::internal

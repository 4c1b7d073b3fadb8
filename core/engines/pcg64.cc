#include "tensorwell/core/engines/pcg64.h"

#include <array>
#include <bit>
#include <cstddef>

#include "tensorwell/core/engines/philox.h"

namespace tensorwell::internal {
namespace {

// The compiler's own type stays in registers, where Abseil's wrapper goes through memory.
using Wide = __uint128_t;

constexpr Wide Join64(uint64_t high, uint64_t low) { return Wide{high} << 64 | low; }

constexpr Wide kMultiplier = Join64(0x2360ED051FC65DA4, 0x4385DF649FCCF645);

// Some number of steps, which together are still a linear congruence.
struct Steps {
  Wide factor;
  Wide addend;

  Wide operator()(Wide state) const { return state * factor + addend; }
  Steps Doubled() const { return {factor * factor, (*this)(addend)}; }
};

// SeedSequence's hash, whose constant moves on with each use.
struct Hash {
  uint32_t constant;
  uint32_t step;

  uint32_t operator()(uint32_t x) {
    x ^= constant;
    constant *= step;
    x *= constant;
    return x ^ x >> 16;
  }
};

// SeedSequence(seed).generate_state(4, np.uint64).
std::array<uint64_t, 4> Spread(uint64_t seed) {
  Hash in = {0x43B0D7E5, 0x931E8875};
  std::array<uint32_t, 4> pool = {Low32(seed), High32(seed), 0, 0};
  for (uint32_t& word : pool) word = in(word);
  for (size_t from = 0; from < pool.size(); ++from) {
    for (size_t to = 0; to < pool.size(); ++to) {
      if (to == from) continue;
      const uint32_t mixed = 0xCA01F9DD * pool[to] - 0x4973F715 * in(pool[from]);
      pool[to] = mixed ^ mixed >> 16;
    }
  }
  Hash out = {0x8B51F9DD, 0x58F38DED};
  std::array<uint64_t, 4> words = {};
  for (size_t i = 0; i < 2 * words.size(); ++i) {
    words[i / 2] |= uint64_t{out(pool[i % pool.size()])} << 32 * (i % 2);
  }
  return words;
}

uint64_t Output(Wide state) {
  const auto high = static_cast<uint64_t>(state >> 64);
  return std::rotr(high ^ static_cast<uint64_t>(state), static_cast<int>(high >> 58));
}

}  // namespace

Pcg64::Pcg64(uint64_t seed) {
  const std::array<uint64_t, 4> words = Spread(seed);
  increment_ = Join64(words[2], words[3]) << 1 | 1;
  const Steps one = {kMultiplier, increment_};
  state_ = one(one(increment_ + Join64(words[0], words[1])));
}

void Pcg64::Generate(absl::uint128 first, std::span<uint64_t> out) const {
  const Steps one = {kMultiplier, increment_};
  Wide even = state_;
  for (Steps steps = one; first != 0; first >>= 1, steps = steps.Doubled()) {
    if ((first & 1) != 0) even = steps(even);
  }
  // One chain of multiplications would leave the CPU waiting.
  Wide odd = one(even);
  const Steps two = one.Doubled();
  size_t i = 0;
  for (; i + 2 <= out.size(); i += 2, even = two(even), odd = two(odd)) {
    out[i] = Output(even);
    out[i + 1] = Output(odd);
  }
  if (i < out.size()) out[i] = Output(even);
}

}  // namespace tensorwell::internal

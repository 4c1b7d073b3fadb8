#include "tensorwell/core/engines/jump.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace tensorwell::internal {
namespace {

// Moves bit i to bit 2i. Over GF(2), that squares a polynomial.
constexpr uint64_t Spread(uint32_t half) {
  uint64_t x = half;
  x = (x | x << 16) & 0x0000FFFF0000FFFF;
  x = (x | x << 8) & 0x00FF00FF00FF00FF;
  x = (x | x << 4) & 0x0F0F0F0F0F0F0F0F;
  x = (x | x << 2) & 0x3333333333333333;
  return (x | x << 1) & 0x5555555555555555;
}

// A power of x modulo a polynomial that has a constant term, as a bit for each coefficient.
class PowerOfX {
 public:
  explicit PowerOfX(Terms modulus)
      : modulus_(modulus),
        degree_(modulus.back()),
        words_(degree_ / 64 + 1),
        bits_(2 * words_ + 1) {
    bits_[0] = 1;
  }

  void Square() {
    for (size_t i = words_; i-- > 0;) {
      const uint64_t word = bits_[i];
      bits_[2 * i + 1] = Spread(static_cast<uint32_t>(word >> 32));
      bits_[2 * i] = Spread(static_cast<uint32_t>(word));
    }
    // Cancel the terms from x^degree up, highest first. As many can go at once as lie between the
    // modulus's first two terms: what that adds falls below them all.
    const size_t width = std::min<size_t>(64, degree_ - modulus_[modulus_.size() - 2]);
    for (size_t shift = degree_ / width * width;; shift -= width) {
      AddMultiple(BitsFrom(degree_ + shift), shift);
      if (shift == 0) break;
    }
  }

  void MultiplyByX() {
    for (size_t i = words_ - 1; i > 0; --i) bits_[i] = bits_[i] << 1 | bits_[i - 1] >> 63;
    bits_[0] <<= 1;
    AddMultiple(BitsFrom(degree_), 0);
  }

  void DivideByX() {
    AddMultiple(bits_[0] & 1, 0);
    for (size_t i = 0; i < words_; ++i) bits_[i] = bits_[i] >> 1 | bits_[i + 1] << 63;
  }

  std::vector<uint16_t> terms() const {
    std::vector<uint16_t> terms;
    terms.reserve(degree_);
    for (size_t i = 0; i < words_; ++i) {
      for (uint64_t word = bits_[i]; word != 0; word &= word - 1) {
        terms.push_back(static_cast<uint16_t>(64 * i + std::countr_zero(word)));
      }
    }
    return terms;
  }

 private:
  uint64_t BitsFrom(size_t bit) const {
    return bits_[bit / 64] >> (bit % 64) | bits_[bit / 64 + 1] << 1 << (63 - bit % 64);
  }

  // Adds factor * x^shift * modulus.
  void AddMultiple(uint64_t factor, size_t shift) {
    if (factor == 0) return;
    uint64_t* const bits = bits_.data();
    for (const size_t term : modulus_) {
      const size_t bit = term + shift;
      bits[bit / 64] ^= factor << (bit % 64);
      bits[bit / 64 + 1] ^= factor >> 1 >> (63 - bit % 64);
    }
  }

  Terms modulus_;
  size_t degree_;
  size_t words_;                // Enough for x^degree.
  std::vector<uint64_t> bits_;  // Enough for a square.
};

}  // namespace

std::vector<uint16_t> JumpPolynomial(Terms characteristic, absl::int128 distance) {
  const auto magnitude = static_cast<absl::uint128>(distance < 0 ? -distance : distance);
  PowerOfX power(characteristic);
  for (int bit = 127; bit >= 0; --bit) {
    const absl::uint128 leading = magnitude >> bit;
    if (leading == 0) continue;
    power.Square();
    if ((leading & 1) == 0) continue;
    if (distance > 0) {
      power.MultiplyByX();
    } else {
      power.DivideByX();
    }
  }
  return power.terms();
}

Terms JumpCache::Find(absl::int128 distance) {
  auto entry = std::ranges::find(entries_, distance, &Entry::distance);
  if (entry == entries_.end()) {
    if (entries_.size() == kEntries) entries_.pop_back();
    entries_.push_back({distance, JumpPolynomial(characteristic_, distance)});
    entry = entries_.end() - 1;
    ++misses_;
  }
  std::rotate(entries_.begin(), entry, entry + 1);
  return entries_.front().terms;
}

}  // namespace tensorwell::internal

#include "tensorwell/core/distributions/line_permutation.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "tensorwell/core/engines/philox.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/line_permutation.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/draws-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

// Ranks random keys, which makes every order equally likely. Their high words nearly always decide.
class Ranked final : public LinePermutation {
 public:
  Ranked(const Planes& planes, size_t n, bool inverse)
      : planes_(planes), n_(n), inverse_(inverse) {}

  void Apply(const uint64_t* lines, uint64_t* indices, size_t count) const override {
    HWY_ALIGN uint32_t words[kTileScalars + kLanes] = {};
    for (size_t i = 0; i < count;) {
      // Neighbouring lines' words are read together.
      const uint64_t first = lines[i];
      size_t end = i + 1;
      while (end < count && lines[end] - lines[end - 1] <= 1 &&
             (lines[end] - first + 1) * n_ <= kTileScalars)
        ++end;
      ReadWords(planes_, 0, first * n_, (lines[end - 1] - first + 1) * n_, words);
      for (size_t next = i; i < end; i = next) {
        while (next < end && lines[next] == lines[i]) ++next;
        ApplyOnLine(lines[i], words + (lines[i] - first) * n_, std::span(indices + i, next - i));
      }
    }
  }

 private:
  static constexpr size_t kLanes = kLanesOf<uint32_t>;
  using Ranks = std::array<uint32_t, kGreatestRanked>;

  void ApplyOnLine(uint64_t line, const uint32_t* high, std::span<uint64_t> indices) const {
    if (indices.size() == 1 && !inverse_ && std::count(high, high + n_, high[indices[0]]) == 1) {
      const uint32_t own = high[indices[0]];
      indices[0] = static_cast<uint64_t>(
          std::count_if(high, high + n_, [own](uint32_t key) { return key < own; }));
      return;
    }
    Ranks ranks;
    if (!RankByHighWords(high, ranks)) RankByWholeKeys(line, high, ranks);
    Ranks order;
    for (uint32_t i = 0; inverse_ && i < n_; ++i) order[ranks[i]] = i;
    for (uint64_t& index : indices) index = (inverse_ ? order : ranks)[index];
  }

  // False if two are equal, which makes the ranks add up to too little.
  bool RankByHighWords(const uint32_t* high, Ranks& ranks) const {
    // AVX2 compares only signed lanes, so the order is moved to theirs.
    const Tag<int32_t> d;
    HWY_ALIGN int32_t keys[kGreatestRanked];
    for (size_t i = 0; i < n_; i += kLanes)
      Store(As<int32_t>(Load(high + i)) ^ hn::Set(d, INT32_MIN), keys + i);
    for (size_t i = 0; i < n_; i += kLanes) {
      const auto own = Load(keys + i);
      auto rank = hn::Zero(d);
#pragma GCC unroll 4
      for (size_t j = 0; j < n_; ++j) {
        const auto below = hn::Set(d, keys[j]) < own;
        rank = HWY_TARGET <= HWY_AVX3 ? hn::IfThenElse(below, rank + hn::Set(d, 1), rank)
                                      : rank - hn::VecFromMask(d, below);
      }
      Store(As<uint32_t>(rank), ranks.data() + i);
    }
    return std::accumulate(ranks.data(), ranks.data() + n_, 0U) == n_ * (n_ - 1) / 2;
  }

  void RankByWholeKeys(uint64_t line, const uint32_t* high, Ranks& ranks) const {
    Ranks low;
    ReadWords(planes_, 1, line * n_, n_, low.data());
    const auto key = [&](size_t i) { return std::pair(Join32(high[i], low[i]), i); };
    for (size_t i = 0; i < n_; ++i) {
      ranks[i] = 0;
      for (size_t j = 0; j < n_; ++j) ranks[i] += key(j) < key(i) ? 1 : 0;
    }
  }

  const Planes& planes_;
  size_t n_;
  bool inverse_;
};

// A Feistel network on the fewest bits that hold every index, applied again until the result is an
// index too. Its rounds add: with xor, it could make only even permutations.
class Feistel final : public LinePermutation {
 public:
  Feistel(const Planes& planes, uint64_t n, bool inverse)
      : planes_(planes), n_(n), bits_(static_cast<int>(std::bit_width(n - 1))), inverse_(inverse) {
    for (size_t round = 0; round < kRounds; ++round)
      ReadWords(planes, round, 0, 1, &first_keys_[round]);
  }

  void Apply(const uint64_t* lines, uint64_t* indices, size_t count) const override {
    if (lines == kFirstLine) {
      return Walk(indices, count, [&](size_t round, const uint32_t*) TW_INLINE_LAMBDA {
        return hn::Set(Tag<uint32_t>(), first_keys_[round]);
      });
    }
    for (size_t done = 0; done < count;) {
      uint64_t distinct[kBatchLines];
      HWY_ALIGN uint32_t slots[kTileScalars];
      size_t line_count = 0;
      size_t taken = 0;
      for (; done + taken < count; ++taken) {
        if (line_count == 0 || distinct[line_count - 1] != lines[done + taken]) {
          if (line_count == kBatchLines) break;
          distinct[line_count++] = lines[done + taken];
        }
        slots[taken] = static_cast<uint32_t>(line_count - 1);
      }
      uint32_t keys[kRounds][kBatchLines];
      for (size_t round = 0; round < kRounds; ++round)
        GatherWords(planes_, round, distinct, line_count, keys[round]);
      Walk(indices + done, taken, [&](size_t round, const uint32_t* lanes) TW_INLINE_LAMBDA {
        const Tag<uint32_t> d;
        const uint32_t slot = slots[lanes[0]];
        if (slot == slots[lanes[hn::Lanes(d) - 1]]) return hn::Set(d, keys[round][slot]);
        return hn::GatherIndex(d, keys[round],
                               As<int32_t>(hn::GatherIndex(d, slots, As<int32_t>(Load(lanes)))));
      });
      done += taken;
    }
  }

 private:
  static constexpr size_t kRounds = 12;
  static constexpr size_t kBatchLines = 256;

  static uint32_t Mask(int bits) { return static_cast<uint32_t>((uint64_t{1} << bits) - 1); }

  // MurmurHash3's finaliser.
  static HWY_INLINE Vec<uint32_t> Mix(Vec<uint32_t> x) {
    const Tag<uint32_t> d;
    x = (x ^ hn::ShiftRight<16>(x)) * hn::Set(d, 0x85EBCA6B);
    x = (x ^ hn::ShiftRight<13>(x)) * hn::Set(d, 0xC2B2AE35);
    return x ^ hn::ShiftRight<16>(x);
  }

  // `keys(round, lanes)` is a vector of the keys for indices lanes[0], lanes[1], ..., which ascend.
  template <class Keys>
  void Walk(uint64_t* indices, size_t count, const Keys& keys) const {
    const int low_bits = bits_ / 2;
    HWY_ALIGN uint32_t high[kTileScalars];
    HWY_ALIGN uint32_t low[kTileScalars];
    HWY_ALIGN uint32_t lanes[kTileScalars];
    for (size_t i = 0; i < count; ++i) {
      high[i] = static_cast<uint32_t>(indices[i] >> low_bits);
      low[i] = static_cast<uint32_t>(indices[i]) & Mask(low_bits);
      lanes[i] = static_cast<uint32_t>(i);
    }
    for (size_t walking = count; walking > 0;) {
      for (size_t i = walking; i % kLanesOf<uint32_t> != 0; ++i) {
        high[i] = low[i] = 0;
        lanes[i] = lanes[walking - 1];
      }
      Encrypt(high, low, lanes, walking, keys);
      size_t kept = 0;
      for (size_t i = 0; i < walking; ++i) {
        const uint64_t value = uint64_t{high[i]} << low_bits | low[i];
        indices[lanes[i]] = value;
        high[kept] = high[i];
        low[kept] = low[i];
        lanes[kept] = lanes[i];
        kept += value >= n_ ? 1 : 0;
      }
      walking = kept;
    }
  }

  template <class Keys>
  void Encrypt(uint32_t* high, uint32_t* low, const uint32_t* lanes, size_t count,
               const Keys& keys) const {
    const Tag<uint32_t> d;
    for (size_t step = 0; step < kRounds; ++step) {
      const size_t round = inverse_ ? kRounds - 1 - step : step;
      const bool even = round % 2 == 0;
      uint32_t* changed = even ? high : low;
      const uint32_t* kept = even ? low : high;
      const auto mask = hn::Set(d, Mask(even ? bits_ - bits_ / 2 : bits_ / 2));
      const bool inverse = inverse_;
      for (size_t i = 0; i < count; i += hn::Lanes(d)) {
        const auto mixed = Mix(Load(kept + i) ^ keys(round, lanes + i));
        Store((inverse ? Load(changed + i) - mixed : Load(changed + i) + mixed) & mask,
              changed + i);
      }
    }
  }

  const Planes& planes_;
  uint64_t n_;
  int bits_;
  bool inverse_;
  std::array<uint32_t, kRounds> first_keys_ = {};  // Line 0's, which is all that a flat one has.
};

std::unique_ptr<const LinePermutation> MakeLinePermutation(const Planes& planes, uint64_t n,
                                                           bool inverse) {
  if (n <= kGreatestRanked) return std::make_unique<Ranked>(planes, n, inverse);
  return std::make_unique<Feistel>(planes, n, inverse);
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeLinePermutation);

std::unique_ptr<const LinePermutation> NewLinePermutation(const Planes& planes, uint64_t n,
                                                          bool inverse) {
  return HWY_DYNAMIC_DISPATCH(MakeLinePermutation)(planes, n, inverse);
}

LineWork LinePermutationWork(uint64_t n, bool inverse) {
  if (n > kGreatestRanked) return {.per_element = 30, .per_line = 60, .per_run = 60};
  const uint64_t per_element = 10 + n / 8;
  return {.per_element = per_element,
          .per_line = inverse ? n * per_element : 2 * n,
          .per_run = n * per_element};
}

}  // namespace tensorwell::internal
#endif

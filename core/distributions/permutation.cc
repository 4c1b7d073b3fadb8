#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/engines/philox.h"
#include "tensorwell/core/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/permutation.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/draws-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

constexpr uint64_t kGreatestRanked = 256;

// Ranks random keys, which makes every order equally likely.
class RankedSampler final : public Sampler {
 public:
  RankedSampler(size_t count, bool inverse, DType dtype)
      : Sampler(2), count_(count), inverse_(inverse), bytes_(dtype.size()) {}

  void Attach(std::unique_ptr<const Planes> words) override {
    const TileDraws<uint64_t> draws(*words, 0, {.count = (count_ + 3) / kGroupScalars});
    const auto key = [&](uint8_t i) {
      return std::pair(Join32(draws.words[0][i], draws.words[1][i]), i);
    };
    std::array<uint8_t, kGreatestRanked> storage;
    const std::span<uint8_t> order = std::span(storage).first(count_);
    std::iota(order.begin(), order.end(), uint8_t{0});
    std::ranges::sort(order, {}, key);
    for (size_t rank = 0; rank < count_; ++rank) {
      table_[inverse_ ? rank : order[rank]] = inverse_ ? order[rank] : static_cast<uint8_t>(rank);
    }
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    HWY_ALIGN uint32_t values[kTileScalars];
    for (size_t i = 0; i < PaddedScalars(tile); ++i) {
      const uint64_t index = tile.group(i / kGroupScalars) * kGroupScalars + i % kGroupScalars;
      values[i] = table_[index % kGreatestRanked];
    }
    WriteIntegers(values, PaddedScalars(tile), 0, bytes_, out);
  }

 private:
  size_t count_;
  bool inverse_;
  size_t bytes_;
  std::array<uint8_t, kGreatestRanked> table_ = {};
};

// A Feistel network on the fewest bits that hold every index, applied again until the result is an
// index too. Its rounds add: with xor, it could make only even permutations.
class FeistelSampler final : public Sampler {
 public:
  FeistelSampler(uint64_t count, bool inverse, DType dtype)
      : Sampler(30),
        count_(count),
        bits_(static_cast<int>(std::bit_width(count - 1))),
        inverse_(inverse),
        bytes_(dtype.size()) {}

  void Attach(std::unique_ptr<const Planes> words) override {
    HWY_ALIGN uint32_t first_words[kGroupPadding * kGroupScalars];
    for (size_t round = 0; round < kRounds; ++round) {
      words->Read(round, {.count = 1}, first_words);
      keys_[round] = first_words[0];
    }
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    const size_t total = PaddedScalars(tile);
    const int low_bits = bits_ / 2;
    HWY_ALIGN uint64_t values[kTileScalars];
    HWY_ALIGN uint32_t high[kTileScalars];
    HWY_ALIGN uint32_t low[kTileScalars];
    uint16_t lanes[kTileScalars];
    for (size_t i = 0; i < total; ++i) {
      // A walk from past the end might never come back inside.
      const uint64_t index =
          std::min(tile.group(i / kGroupScalars) * kGroupScalars + i % kGroupScalars, count_ - 1);
      high[i] = static_cast<uint32_t>(index >> low_bits);
      low[i] = static_cast<uint32_t>(index) & Mask(low_bits);
      lanes[i] = static_cast<uint16_t>(i);
    }
    for (size_t walking = total; walking > 0;) {
      Encrypt(high, low, walking);
      size_t kept = 0;
      for (size_t i = 0; i < walking; ++i) {
        const uint64_t value = uint64_t{high[i]} << low_bits | low[i];
        values[lanes[i]] = value;
        high[kept] = high[i];
        low[kept] = low[i];
        lanes[kept] = lanes[i];
        kept += value >= count_ ? 1 : 0;
      }
      walking = kept;
    }
    WriteIntegers(values, total, 0, bytes_, out);
  }

 private:
  static constexpr size_t kRounds = 12;

  static uint32_t Mask(int bits) { return static_cast<uint32_t>((uint64_t{1} << bits) - 1); }

  // MurmurHash3's finaliser.
  static HWY_INLINE Vec<uint32_t> Mix(Vec<uint32_t> x) {
    const Tag<uint32_t> d;
    x = (x ^ hn::ShiftRight<16>(x)) * hn::Set(d, 0x85EBCA6B);
    x = (x ^ hn::ShiftRight<13>(x)) * hn::Set(d, 0xC2B2AE35);
    return x ^ hn::ShiftRight<16>(x);
  }

  void Encrypt(uint32_t* high, uint32_t* low, size_t count) const {
    const Tag<uint32_t> d;
    for (size_t step = 0; step < kRounds; ++step) {
      const size_t round = inverse_ ? kRounds - 1 - step : step;
      const bool even = round % 2 == 0;
      uint32_t* changed = even ? high : low;
      const uint32_t* kept = even ? low : high;
      const auto mask = hn::Set(d, Mask(even ? bits_ - bits_ / 2 : bits_ / 2));
      const auto key = hn::Set(d, keys_[round]);
      const bool inverse = inverse_;
      for (size_t i = 0; i < count; i += hn::Lanes(d)) {
        const auto mixed = Mix(Load(kept + i) ^ key);
        Store((inverse ? Load(changed + i) - mixed : Load(changed + i) + mixed) & mask,
              changed + i);
      }
    }
  }

  uint64_t count_;
  int bits_;
  bool inverse_;
  size_t bytes_;
  std::array<uint32_t, kRounds> keys_ = {};
};

SamplerOr MakePermutation(SamplerContext& context) {
  const DType dtype = context.dtype();
  const uint64_t count = context.scalar_count();
  TW_RETURN_IF_ERROR(context.RequireDType(dtype.is_integer(), "an integer dtype"));
  if (count > GreatestInteger(dtype) + 1) {
    return Invalid(
        "permutation: the shape has %d elements, but dtype %s ends at %d; use a wider one", count,
        dtype.name(), GreatestInteger(dtype));
  }
  TW_ASSIGN_OR_RETURN(const double inverse, context.arguments().Real("inverse", 0));
  if (count <= kGreatestRanked) return std::make_unique<RankedSampler>(count, inverse != 0, dtype);
  return std::make_unique<FeistelSampler>(count, inverse != 0, dtype);
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakePermutation);

SamplerOr NewPermutationSampler(SamplerContext& context) {
  return HWY_DYNAMIC_DISPATCH(MakePermutation)(context);
}

}  // namespace tensorwell::internal
#endif

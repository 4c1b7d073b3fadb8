#include "tensorwell/core/engines/mt19937.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/engines/mt19937.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/kernel/simd-inl.h"

// The words obey x[k + 624] = x[k + 397] ^ Twist(the top bit of x[k], the other bits of x[k + 1]).
HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

constexpr size_t kWords = Mt19937::kStateWords;
constexpr size_t kMiddle = 397;
constexpr uint32_t kTwist = 0x9908B0DF;
constexpr uint32_t kTopBit = 0x80000000;

// Sixteen lanes at most, so that a block is a whole number of vectors.
using Words = hn::CappedTag<uint32_t, 16>;
using Vector = hn::Vec<Words>;

HWY_INLINE Vector JoinAtTopBit(Vector top, Vector rest) {
  const Vector top_bit = hn::Set(Words(), kTopBit);
  return hn::Or(hn::And(top_bit, top), hn::AndNot(top_bit, rest));
}

// The twist's constant in the lanes where `bit` is 1, and 0 where it is 0.
HWY_INLINE Vector TwistIf(Vector bit) {
  return hn::And(hn::Sub(hn::Zero(Words()), bit), hn::Set(Words(), kTwist));
}

// Writes the block that follows `block`, directly after it.
void AppendBlock(uint32_t* block) {
  const Words d;
  for (uint32_t* x = block; x < block + kWords; x += hn::Lanes(d)) {
    const Vector y = JoinAtTopBit(hn::LoadU(d, x), hn::LoadU(d, x + 1));
    const Vector twisted = hn::Xor(hn::ShiftRight<1>(y), TwistIf(hn::And(y, hn::Set(d, 1))));
    hn::StoreU(hn::Xor(twisted, hn::LoadU(d, x + kMiddle)), d, x + kWords);
  }
}

// What was twisted to make after[0], which is x[k + 624]. Only the twist's constant can set the top
// bit.
HWY_INLINE Vector Untwist(const uint32_t* after) {
  const Vector twisted =
      hn::Xor(hn::LoadU(Words(), after), hn::LoadU(Words(), after - (kWords - kMiddle)));
  const Vector odd = hn::ShiftRight<31>(twisted);
  return hn::Or(hn::ShiftLeft<1>(hn::Xor(twisted, TwistIf(odd))), odd);
}

// Writes, at `block`, the block that comes before the one directly after it.
void PrependBlock(uint32_t* block) {
  const Words d;
  for (size_t k = kWords; k > 0; k -= hn::Lanes(d)) {
    uint32_t* const x = block + k - hn::Lanes(d);
    hn::StoreU(JoinAtTopBit(Untwist(x + kWords), Untwist(x + kWords - 1)), d, x);
  }
}

void Temper(const uint32_t* words, size_t count, uint32_t* HWY_RESTRICT out) {
  for (size_t i = 0; i < count; ++i) {
    uint32_t y = words[i];
    y ^= y >> 11;
    y ^= y << 7 & 0x9D2C5680;
    y ^= y << 15 & 0xEFC60000;
    out[i] = y ^ y >> 18;
  }
}

// out[i] is the xor of words[i + term] over all the terms.
void SumBlocks(const uint32_t* words, Terms terms, uint32_t* out) {
  const Words d;
  const size_t lanes = hn::Lanes(d);
  for (size_t i = 0; i < kWords; i += 3 * lanes) {
    Vector a = hn::Zero(d);
    Vector b = a;
    Vector c = a;
    for (const size_t term : terms) {
      const uint32_t* const x = words + i + term;
      a = hn::Xor(a, hn::LoadU(d, x));
      b = hn::Xor(b, hn::LoadU(d, x + lanes));
      c = hn::Xor(c, hn::LoadU(d, x + 2 * lanes));
    }
    hn::StoreU(a, d, out + i);
    hn::StoreU(b, d, out + i + lanes);
    hn::StoreU(c, d, out + i + 2 * lanes);
  }
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(AppendBlock);
HWY_EXPORT(PrependBlock);
HWY_EXPORT(Temper);
HWY_EXPORT(SumBlocks);

Terms Mt19937::Characteristic() {
  // From the Berlekamp-Massey algorithm, on one bit of the output.
  static constexpr uint16_t kTerms[] = {
      0,     1189,  1416,  1585,  1643,  1870,  2493,  2773,  3000,  3227,  3454,  3681,  3908,
      4135,  4362,  4753,  5661,  6337,  6569,  7129,  7477,  7525,  7583,  7752,  7979,  8206,
      9505,  9901,  9969,  10128, 10693, 10761, 10920, 11089, 11147, 11157, 11215, 11321, 11374,
      11384, 11485, 11611, 11712, 11717, 11838, 11881, 11944, 11997, 12277, 12335, 12393, 12504,
      12509, 12620, 12673, 12731, 12736, 12789, 12905, 12958, 12963, 13137, 13185, 13190, 13243,
      13301, 13412, 13528, 13533, 13639, 13697, 13760, 13813, 13866, 14093, 14151, 14209, 14320,
      14325, 14436, 14547, 14552, 14605, 14721, 14774, 14779, 14953, 15001, 15006, 15059, 15117,
      15228, 15344, 15349, 15455, 15513, 15576, 15629, 15682, 15909, 15967, 16025, 16136, 16141,
      16252, 16363, 16368, 16421, 16537, 16590, 16595, 16817, 16822, 16875, 16933, 17044, 17160,
      17271, 17329, 17445, 17498, 17725, 17783, 17841, 17952, 18068, 18179, 18237, 18406, 18633,
      18691, 18860, 19087, 19314, 19937};
  return kTerms;
}

Mt19937::Mt19937(uint64_t seed) {
  block_[0] = static_cast<Word>(seed);
  for (Word i = 1; i < kStateWords; ++i) {
    block_[i] = 1812433253 * (block_[i - 1] ^ block_[i - 1] >> 30) + i;
  }
  // The seed's own low bits are no part of the recurrence, so a jump must not start from them.
  Skip(kStateWords);
}

void Mt19937::Generate(std::span<Word> out) {
  while (!out.empty()) {
    const size_t count = std::min(out.size(), kStateWords - used_);
    HWY_DYNAMIC_DISPATCH(Temper)(block_.data() + used_, count, out.data());
    Skip(static_cast<int64_t>(count));
    out = out.subspan(count);
  }
}

void Mt19937::Skip(int64_t distance) {
  constexpr auto kBlock = static_cast<int64_t>(kStateWords);
  alignas(64) std::array<Word, 2 * kStateWords> pair;
  Word* const first = pair.data();
  Word* const second = first + kStateWords;
  int64_t index = static_cast<int64_t>(used_) + distance;
  for (; index >= kBlock; index -= kBlock) {
    std::copy_n(block_.data(), kStateWords, first);
    HWY_DYNAMIC_DISPATCH(AppendBlock)(first);
    std::copy_n(second, kStateWords, block_.data());
  }
  for (; index < 0; index += kBlock) {
    std::copy_n(block_.data(), kStateWords, second);
    HWY_DYNAMIC_DISPATCH(PrependBlock)(first);
    std::copy_n(first, kStateWords, block_.data());
  }
  used_ = static_cast<size_t>(index);
}

void Mt19937::Jump(Terms polynomial) {
  constexpr size_t kBlocks = kDegree / kStateWords + 1;
  std::vector<Word> words((kBlocks + 1) * kStateWords);
  std::ranges::copy(block_, words.begin());
  for (size_t i = 0; i < kBlocks; ++i) HWY_DYNAMIC_DISPATCH(AppendBlock)(&words[i * kStateWords]);
  HWY_DYNAMIC_DISPATCH(SumBlocks)(words.data(), polynomial, block_.data());
}

}  // namespace tensorwell::internal
#endif  // HWY_ONCE

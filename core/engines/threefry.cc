#include "tensorwell/core/engines/threefry.h"

#include "tensorwell/core/engines/philox.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/engines/threefry.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/kernel/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

using Words = Vec<uint32_t>;
constexpr size_t kWordLanes = hn::MaxLanes(Tag<uint32_t>());

struct Pair {
  Words x0, x1;
};

template <int kRotation, size_t kVectors>
HWY_INLINE void Mix(Pair (&pairs)[kVectors]) {
#pragma GCC unroll 4
  for (Pair& pair : pairs) {
    pair.x0 = pair.x0 + pair.x1;
    pair.x1 = hn::RotateRight<32 - kRotation>(pair.x1) ^ pair.x0;
  }
}

template <size_t kVectors>
HWY_INLINE void Inject(Pair (&pairs)[kVectors], const std::array<uint32_t, 3>& keys, uint32_t s) {
#pragma GCC unroll 4
  for (Pair& pair : pairs) {
    pair.x0 = pair.x0 + hn::Set(Tag<uint32_t>(), keys[s % 3]);
    pair.x1 = pair.x1 + hn::Set(Tag<uint32_t>(), keys[(s + 1) % 3] + s);
  }
}

HWY_INLINE void StorePair(const Pair& pair, size_t i, uint32_t* out) {
  hn::StoreInterleaved2(pair.x0, pair.x1, Tag<uint32_t>(), out + 2 * i);
}

HWY_INLINE void StorePair(const Pair& pair, size_t i, const std::array<uint32_t*, 2>& out) {
  Store(pair.x0, out[0] + i);
  Store(pair.x1, out[1] + i);
}

template <size_t kVectors, class Counters, class Out>
HWY_INLINE void EncryptVectors(uint64_t key, size_t first, const Counters& counters, Out out) {
  const std::array keys = {Low32(key), High32(key), Low32(key) ^ High32(key) ^ 0x1BD11BDAU};
  Pair pairs[kVectors] = {};
#pragma GCC unroll 4
  for (size_t v = 0; v < kVectors; ++v) pairs[v] = counters(first + v * kWordLanes);
  Inject(pairs, keys, 0);
#pragma GCC unroll 5
  for (uint32_t s = 1; s <= 5; ++s) {
    if (s % 2 == 1) {
      Mix<13>(pairs), Mix<15>(pairs), Mix<26>(pairs), Mix<6>(pairs);
    } else {
      Mix<17>(pairs), Mix<29>(pairs), Mix<16>(pairs), Mix<24>(pairs);
    }
    Inject(pairs, keys, s);
  }
#pragma GCC unroll 4
  for (size_t v = 0; v < kVectors; ++v) StorePair(pairs[v], first + v * kWordLanes, out);
}

template <class Counters, class Out>
HWY_INLINE void Encrypt(uint64_t key, size_t count, const Counters& counters, Out out) {
  constexpr size_t kInterleave = 4;  // Rounds are one chain of dependent steps.
  const size_t padded = RoundUp(count, kThreefryPadding);
  size_t i = 0;
  for (; i + kInterleave * kWordLanes <= padded; i += kInterleave * kWordLanes) {
    EncryptVectors<kInterleave>(key, i, counters, out);
  }
  for (; i < padded; i += kWordLanes) EncryptVectors<1>(key, i, counters, out);
}

}  // namespace

void ThreefryRun(uint64_t key, uint64_t first, size_t count, uint32_t* out) {
  const Tag<uint32_t> d;
  const auto counters = [&](size_t i) HWY_ATTR {
    const Words start = hn::Set(d, Low32(first + i));
    const Words low = start + hn::Iota(d, 0);
    return Pair{low, hn::Set(d, High32(first + i)) - hn::VecFromMask(d, low < start)};
  };
  Encrypt(key, count, counters, out);
}

void ThreefryList(uint64_t key, const uint64_t* list, size_t count, uint32_t* out) {
  const auto counters = [&](size_t i) HWY_ATTR {
    Pair pair = {};
    hn::LoadInterleaved2(Tag<uint32_t>(), reinterpret_cast<const uint32_t*>(list + i), pair.x0,
                         pair.x1);
    return pair;
  };
  Encrypt(key, count, counters, out);
}

void ThreefryLine(uint64_t key, uint64_t first, uint64_t step, size_t count, uint32_t* out0,
                  uint32_t* out1) {
  const auto counters = [&](size_t i) HWY_ATTR {
    const auto word = [&](uint32_t start, uint32_t stride) TW_INLINE_LAMBDA {
      return hn::Iota(Tag<uint32_t>(), 0) * Constant(stride) + Constant(Low32(start + i * stride));
    };
    return Pair{word(Low32(first), Low32(step)), word(High32(first), High32(step))};
  };
  Encrypt(key, count, counters, std::array{out0, out1});
}

}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(ThreefryRun);
HWY_EXPORT(ThreefryList);
HWY_EXPORT(ThreefryLine);

void ThreefryBlocks(uint64_t key, uint64_t first, size_t count, uint32_t* out) {
  HWY_DYNAMIC_DISPATCH(ThreefryRun)(key, first, count, out);
}

void ThreefryBlocksAt(uint64_t key, const uint64_t* counters, size_t count, uint32_t* out) {
  HWY_DYNAMIC_DISPATCH(ThreefryList)(key, counters, count, out);
}

void ThreefryInStep(uint64_t key, uint64_t first, uint64_t step, size_t count, uint32_t* out0,
                    uint32_t* out1) {
  HWY_DYNAMIC_DISPATCH(ThreefryLine)(key, first, step, count, out0, out1);
}

std::array<uint32_t, 2> ThreefryBlock(uint64_t key, uint64_t counter) {
  uint32_t words[2 * kThreefryPadding];
  ThreefryBlocks(key, counter, 1, words);
  return {words[0], words[1]};
}

}  // namespace tensorwell::internal
#endif

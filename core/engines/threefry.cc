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

template <size_t kVectors, class Counters>
HWY_INLINE void EncryptVectors(uint64_t key, size_t first, const Counters& counters,
                               uint32_t* out) {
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
  for (size_t v = 0; v < kVectors; ++v) {
    hn::StoreInterleaved2(pairs[v].x0, pairs[v].x1, Tag<uint32_t>(),
                          out + 2 * (first + v * kWordLanes));
  }
}

template <class Counters>
HWY_INLINE void Encrypt(uint64_t key, size_t count, const Counters& counters, uint32_t* out) {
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

}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(ThreefryRun);
HWY_EXPORT(ThreefryList);

void ThreefryBlocks(uint64_t key, uint64_t first, size_t count, uint32_t* out) {
  HWY_DYNAMIC_DISPATCH(ThreefryRun)(key, first, count, out);
}

void ThreefryBlocksAt(uint64_t key, const uint64_t* counters, size_t count, uint32_t* out) {
  HWY_DYNAMIC_DISPATCH(ThreefryList)(key, counters, count, out);
}

std::array<uint32_t, 2> ThreefryBlock(uint64_t key, uint64_t counter) {
  uint32_t words[2 * kThreefryPadding];
  ThreefryBlocks(key, counter, 1, words);
  return {words[0], words[1]};
}

}  // namespace tensorwell::internal
#endif

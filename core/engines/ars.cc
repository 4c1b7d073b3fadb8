#include "tensorwell/core/engines/ars.h"

#include <algorithm>
#include <array>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "tensorwell/core/element/words.h"
#include "tensorwell/core/engines/aes_round.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/engines/ars.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/kernel/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

constexpr uint64_t kArsRounds = 7;
// What each half of the key grows by in a round.
constexpr uint64_t kLowKeyStep = 0x9E3779B97F4A7C15;
constexpr uint64_t kHighKeyStep = 0xBB67AE8584CAA73B;

}  // namespace

#if HWY_TARGET == HWY_SCALAR

void ArsTile(uint64_t key, absl::uint128 base, const Tile& tile, uint32_t* out) {
  const auto columns = [](uint64_t low, uint64_t high) {
    return aes::State{Low32(low), High32(low), Low32(high), High32(high)};
  };
  std::array<aes::State, kArsRounds + 1> keys = {};
  for (size_t round = 1; round < keys.size(); ++round) {
    keys[round] = columns(key + round * kLowKeyStep, round * kHighKeyStep);
  }
  for (size_t i = 0; i < tile.padded_count(); ++i) {
    const absl::uint128 start = (base + tile.group(i)) ^ key;
    aes::State state = columns(absl::Uint128Low64(start), absl::Uint128High64(start));
    for (size_t round = 1; round < kArsRounds; ++round) {
      state = aes::Round<false>(state, keys[round]);
    }
    std::ranges::copy(aes::Round<true>(state, keys.back()), out + 4 * i);
  }
}

#else

namespace {

// A vector holds whole blocks, each as two lanes of 64 bits, the low one first.
template <class D>
constexpr size_t kBlocksIn = hn::MaxLanes(D()) / 2;

template <bool kIsLast>
HWY_INLINE hn::Vec128<uint64_t> AesRound(hn::Vec128<uint64_t> state, hn::Vec128<uint64_t> key) {
  const hn::Full128<uint8_t> bytes;
  const auto x = hn::BitCast(bytes, state), k = hn::BitCast(bytes, key);
  return hn::BitCast(hn::Full128<uint64_t>(),
                     kIsLast ? hn::AESLastRound(x, k) : hn::AESRound(x, k));
}

#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX2
bool HasVectorAes() noexcept {
  unsigned a = 0, b = 0, c = 0, d = 0;
  return __get_cpuid_count(7, 0, &a, &b, &c, &d) != 0 && (c & bit_VAES) != 0;
}

// Highway has vector AES only on a target that needs much else besides. Assembly needs no target,
// so it can run wherever the CPU has these instructions.
template <bool kIsLast>
HWY_INLINE Vec<uint64_t> AesRound(Vec<uint64_t> state, Vec<uint64_t> key) {
  if constexpr (kIsLast) {
    __asm__("vaesenclast %2, %1, %0" : "=v"(state.raw) : "v"(state.raw), "vm"(key.raw));
  } else {
    __asm__("vaesenc %2, %1, %0" : "=v"(state.raw) : "v"(state.raw), "vm"(key.raw));
  }
  return state;
}
#endif

// Encrypts kVectors vectors together, since a round's latency is several times its cost.
template <size_t kVectors, class D, class NextCounters>
HWY_INLINE void EncryptCounters(D d, const hn::Vec<D>* keys, NextCounters& next, uint32_t* out) {
  hn::Vec<D> states[kVectors] = {};
#pragma GCC unroll 8
  for (auto& state : states) state = next() ^ keys[0];
#pragma GCC unroll 6
  for (size_t round = 1; round < kArsRounds; ++round) {
#pragma GCC unroll 8
    for (auto& state : states) state = AesRound<false>(state, keys[round]);
  }
  const hn::Repartition<uint32_t, D> words;
#pragma GCC unroll 8
  for (size_t v = 0; v < kVectors; ++v) {
    Store(hn::BitCast(words, AesRound<true>(states[v], keys[kArsRounds])),
          out + v * 2 * hn::MaxLanes(d));
  }
}

// For writing. The address need not be valid.
HWY_INLINE void Prefetch(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 1);  // NOLINT(*-no-int-to-ptr)
}

// Each call of `next` gives the counters of one more vector.
template <class D, class NextCounters>
HWY_INLINE void EncryptTile(D d, uint64_t key, size_t count, NextCounters next, uint32_t* out) {
  hn::Vec<D> keys[kArsRounds + 1] = {};
  keys[0] = hn::OddEven(hn::Zero(d), hn::Set(d, key));
  const auto step = hn::OddEven(hn::Set(d, kHighKeyStep), hn::Set(d, kLowKeyStep));
#pragma GCC unroll 7
  for (size_t round = 1; round <= kArsRounds; ++round) keys[round] = keys[round - 1] + step;
  constexpr size_t kTogether = 8;
  constexpr size_t kBlocksInLine = 4;  // Of the cache.
  size_t i = 0;
  for (; i + kTogether * kBlocksIn<D> <= count; i += kTogether * kBlocksIn<D>) {
    // The next tile usually follows this one, and its cache misses would take longer than the AES.
    for (size_t block = i; block < i + kTogether * kBlocksIn<D>; block += kBlocksInLine) {
      Prefetch(reinterpret_cast<uintptr_t>(out + 4 * block) + sizeof(uint32_t) * kTileScalars);
    }
    EncryptCounters<kTogether>(d, keys, next, out + 4 * i);
  }
  for (; i < count; i += kBlocksIn<D>) EncryptCounters<1>(d, keys, next, out + 4 * i);
}

template <class D>
void ArsTileIn(D d, uint64_t key, absl::uint128 base, const Tile& tile, uint32_t* out) {
  const size_t count = tile.padded_count();
  if (tile.groups == nullptr) base += tile.first;
  const auto low = hn::Set(d, absl::Uint128Low64(base));
  const auto high = hn::Set(d, absl::Uint128High64(base));
  if (tile.groups == nullptr && absl::Uint128Low64(base) <= UINT64_MAX - kTileGroups) {
    const auto step = hn::OddEven(hn::Zero(d), hn::Set(d, kBlocksIn<D>));
    auto counters = hn::OddEven(high, low + hn::ShiftRight<1>(hn::Iota(d, 0))) - step;
    const auto next = [&]() TW_INLINE_LAMBDA { return counters = counters + step; };
    return EncryptTile(d, key, count, next, out);
  }
  HWY_ALIGN uint64_t counters[2 * kTileGroups];
  for (size_t i = 0; i < count; i += hn::MaxLanes(d)) {
    const auto sum =
        low + (tile.groups != nullptr ? hn::LoadU(d, tile.groups + i) : hn::Iota(d, i));
    hn::StoreInterleaved2(sum, high - hn::VecFromMask(d, sum < low), d, counters + 2 * i);
  }
  size_t n = 0;
  const auto next = [&]() TW_INLINE_LAMBDA { return hn::Load(d, counters + hn::Lanes(d) * n++); };
  EncryptTile(d, key, count, next, out);
}

}  // namespace

void ArsTile(uint64_t key, absl::uint128 base, const Tile& tile, uint32_t* out) {
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX2
  static const bool has_vector_aes = HasVectorAes();
  if (has_vector_aes) return ArsTileIn(Tag<uint64_t>(), key, base, tile, out);
#endif
  ArsTileIn(hn::Full128<uint64_t>(), key, base, tile, out);
}

#endif

}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(ArsTile);

void ArsBlocks(uint64_t key, absl::uint128 base, const Tile& tile, uint32_t* out) {
  HWY_DYNAMIC_DISPATCH(ArsTile)(key, base, tile, out);
}

}  // namespace tensorwell::internal
#endif

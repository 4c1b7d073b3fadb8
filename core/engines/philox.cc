#include "tensorwell/core/engines/philox.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/engines/philox.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/internal/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR

void BlocksAt(uint64_t key, const uint64_t* low, const uint64_t* high, size_t count,
              uint32_t* out) {
  for (size_t i = 0; i < RoundUp(count, kGroupPadding); ++i) {
    std::ranges::copy(PhiloxBlock(key, absl::MakeUint128(high[i], low[i])), out + 4 * i);
  }
}

void Blocks(uint64_t key, absl::uint128 base, const Tile& tile, uint32_t* out) {
  for (size_t i = 0; i < tile.padded_count(); ++i) {
    std::ranges::copy(PhiloxBlock(key, base + tile.group(i)), out + 4 * i);
  }
}

#else

// Each word sits in the low half of a 64-bit lane, where the multiplier wants it. The high halves
// hold rubbish.
using V = Vec<uint64_t>;
constexpr size_t kLanes = hn::MaxLanes(Tag<uint64_t>());

constexpr bool kHasThreeWayXor = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;

// A round's latency is three times its cost, so several vectors go through together.
constexpr size_t kInterleave = 4;

struct State {
  V x0, x1, x2, x3;
};

HWY_INLINE V All(uint64_t value) { return hn::Set(Tag<uint64_t>(), value); }

// Short of registers, GCC rebuilds a known constant inside the loop, in three instructions. One
// that it cannot see through becomes a memory operand, for none.
HWY_INLINE V AllOpaque(uint64_t value) {
  __asm__("" : "+r"(value));
  return All(value);
}

// k0[r] and k1[r] have round r's key words in the low halves, and round r - 1's in the high halves.
struct RoundKeys {
  V multiplier0, multiplier1;
  V k0[kPhiloxRounds];
  V k1[kPhiloxRounds];

  // GCC builds an implicit constructor for the baseline CPU, which cannot make NEON's vectors. For
  // the same reason, other structs of vectors are always initialised with braces.
  HWY_INLINE RoundKeys() {}

  HWY_INLINE V Times0(V v) const { return MultiplyLowHalves(v, multiplier0); }
  HWY_INLINE V Times1(V v) const { return MultiplyLowHalves(v, multiplier1); }
};

HWY_INLINE RoundKeys ExpandKey(uint64_t key) {
  auto k0 = As<uint32_t>(All(Join32(Low32(key) - kPhiloxKeyStep0, Low32(key))));
  auto k1 = As<uint32_t>(All(Join32(High32(key) - kPhiloxKeyStep1, High32(key))));
  RoundKeys keys;
  keys.multiplier0 = AllOpaque(kPhiloxMultiplier0);
  keys.multiplier1 = AllOpaque(kPhiloxMultiplier1);
  const auto step0 = As<uint32_t>(AllOpaque(Join32(kPhiloxKeyStep0, kPhiloxKeyStep0)));
  const auto step1 = As<uint32_t>(AllOpaque(Join32(kPhiloxKeyStep1, kPhiloxKeyStep1)));
#pragma GCC unroll 10
  for (int round = 0; round < kPhiloxRounds; ++round) {
    keys.k0[round] = As<uint64_t>(k0);
    keys.k1[round] = As<uint64_t>(k1);
    k0 = k0 + step0;
    k1 = k1 + step1;
  }
  return keys;
}

HWY_INLINE V Swap(V v) { return As<uint64_t>(hn::Shuffle2301(As<uint32_t>(v))); }

// Rounds `round` and `round + 1`.
HWY_INLINE State TwoRounds(const State& s, const RoundKeys& keys, int round) {
  if constexpr (kHasThreeWayXor) {
    const V p = keys.Times0(s.x0);
    const V q = keys.Times1(s.x2);
    const V next_p = keys.Times0(hn::Xor3(Swap(q), s.x1, keys.k0[round]));
    const V next_q = keys.Times1(hn::Xor3(Swap(p), s.x3, keys.k1[round]));
    return {hn::Xor3(Swap(next_q), q, keys.k0[round + 1]), next_q,
            hn::Xor3(Swap(next_p), p, keys.k1[round + 1]), next_p};
  } else {
    // A product's high half meets this round's key, and its low half the next round's, so one
    // 64-bit xor applies both.
    const V p = keys.Times0(s.x0) ^ keys.k1[round + 1];
    const V q = keys.Times1(s.x2) ^ keys.k0[round + 1];
    const V next_p = keys.Times0(Swap(q) ^ s.x1);
    const V next_q = keys.Times1(Swap(p) ^ s.x3);
    return {Swap(next_q) ^ q, next_q, Swap(next_p) ^ p, next_p};
  }
}

// Interleaving works within 128-bit halves, so lanes take their blocks in the order that makes the
// stores come out consecutive: 0, n/2, 1, n/2 + 1, ...
HWY_INLINE V LaneOrder() {
  const V lane = hn::Iota(Tag<uint64_t>(), 0);
  return hn::ShiftRight<1>(lane) + MultiplyLowHalves(lane & All(1), All(kLanes / 2));
}

HWY_INLINE V LoadInLaneOrder(const uint64_t* from) {
  return hn::TableLookupLanes(Load(from), hn::IndicesFromVec(Tag<uint64_t>(), LaneOrder()));
}

HWY_INLINE void StoreBlocks(const State& s, uint32_t* out) {
  const Tag<uint64_t> d;
  const V front = As<uint64_t>(hn::OddEven(As<uint32_t>(Swap(s.x1)), As<uint32_t>(s.x0)));
  const V back = As<uint64_t>(hn::OddEven(As<uint32_t>(Swap(s.x3)), As<uint32_t>(s.x2)));
  Store(As<uint32_t>(hn::InterleaveLower(d, front, back)), out);
  Store(As<uint32_t>(hn::InterleaveUpper(d, front, back)), out + 2 * kLanes);
}

template <size_t kVectors, class Start>
HWY_INLINE void FinishVectors(const RoundKeys& keys, size_t first, Start& start, uint32_t* out) {
  State states[kVectors] = {};
#pragma GCC unroll 4
  for (size_t v = 0; v < kVectors; ++v) states[v] = start(first + v * kLanes);
#pragma GCC unroll 4
  for (int round = 2; round < kPhiloxRounds; round += 2) {
#pragma GCC unroll 4
    for (State& state : states) state = TwoRounds(state, keys, round);
  }
#pragma GCC unroll 4
  for (size_t v = 0; v < kVectors; ++v) StoreBlocks(states[v], out + 4 * (first + v * kLanes));
}

// `start(i)` gives blocks i, i + 1, ... after two rounds. It is called in order.
template <class Start>
HWY_INLINE void Finish(const RoundKeys& keys, size_t count, Start start, uint32_t* out) {
  const size_t padded = RoundUp(count, kGroupPadding);
  size_t i = 0;
  for (; i + kInterleave * kLanes <= padded; i += kInterleave * kLanes) {
    FinishVectors<kInterleave>(keys, i, start, out);
  }
  for (; i < padded; i += kLanes) FinishVectors<1>(keys, i, start, out);
}

void BlocksAt(uint64_t key, const uint64_t* low, const uint64_t* high, size_t count,
              uint32_t* out) {
  const RoundKeys keys = ExpandKey(key);
  const auto start = [&](size_t i) HWY_ATTR {
    const V front = LoadInLaneOrder(low + i);
    const V back = LoadInLaneOrder(high + i);
    return TwoRounds({front, Swap(front), back, Swap(back)}, keys, 0);
  };
  Finish(keys, count, start, out);
}

// While only the counter's lowest word moves, three of the first four multiplies are constant or
// grow by a constant.
void ConsecutiveBlocks(uint64_t key, absl::uint128 first, size_t count, uint32_t* out) {
  const RoundKeys keys = ExpandKey(key);
  const uint64_t low = absl::Uint128Low64(first);
  const uint64_t high = absl::Uint128High64(first);
  const uint64_t q = uint64_t{kPhiloxMultiplier1} * Low32(high);
  const uint64_t next_p = uint64_t{kPhiloxMultiplier0} * (High32(q) ^ High32(low) ^ Low32(key));
  const V into_p = All(Join32(High32(high), High32(next_p))) ^ keys.k1[1];
  const V into_next_q = All(q) ^ keys.k0[1];
  const V p_step = AllOpaque(uint64_t{kPhiloxMultiplier0} * kLanes);
  V moving_p = keys.Times0(All(low) + LaneOrder());
  const auto start = [&](size_t) HWY_ATTR {
    const V p = moving_p ^ into_p;
    moving_p = moving_p + p_step;
    const V next_q = keys.Times1(Swap(p));
    return State{Swap(next_q) ^ into_next_q, next_q, p, All(next_p)};
  };
  Finish(keys, count, start, out);
}

// For groups whose counters all share their high 64 bits.
void ScatteredBlocks(uint64_t key, absl::uint128 base, const Tile& tile, uint32_t* out) {
  const RoundKeys keys = ExpandKey(key);
  const V back = All(absl::Uint128High64(base));
  const uint64_t* groups = tile.groups;
  const auto start = [&](size_t i) HWY_ATTR {
    const V front = LoadInLaneOrder(groups + i) + All(absl::Uint128Low64(base));
    return TwoRounds({front, Swap(front), back, Swap(back)}, keys, 0);
  };
  Finish(keys, tile.count, start, out);
}

void Blocks(uint64_t key, absl::uint128 base, const Tile& tile, uint32_t* out) {
  if (tile.groups == nullptr) {
    const absl::uint128 first = base + tile.first;
    if (Low32(absl::Uint128Low64(first)) <= UINT32_MAX - kTileGroups) {
      return ConsecutiveBlocks(key, first, tile.count, out);
    }
  } else if (absl::Uint128Low64(base) <= INT64_MAX) {  // Groups are below 2^63: nothing carries.
    return ScatteredBlocks(key, base, tile, out);
  }
  HWY_ALIGN uint64_t low[kTileGroups];
  HWY_ALIGN uint64_t high[kTileGroups];
  for (size_t i = 0; i < tile.padded_count(); ++i) {
    const absl::uint128 counter = base + tile.group(i);
    low[i] = absl::Uint128Low64(counter);
    high[i] = absl::Uint128High64(counter);
  }
  BlocksAt(key, low, high, tile.count, out);
}

#endif

}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(Blocks);
HWY_EXPORT(BlocksAt);

void PhiloxBlocks(uint64_t key, absl::uint128 base, const Tile& tile, uint32_t* out) {
  HWY_DYNAMIC_DISPATCH(Blocks)(key, base, tile, out);
}

void PhiloxBlocksAt(uint64_t key, const uint64_t* low, const uint64_t* high, size_t count,
                    uint32_t* out) {
  HWY_DYNAMIC_DISPATCH(BlocksAt)(key, low, high, count, out);
}

}  // namespace tensorwell::internal
#endif

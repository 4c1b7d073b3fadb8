#include "tensorwell/core/engines/philox.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/engines/philox.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/kernel/simd-inl.h"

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

void AcrossStreams(uint64_t key, uint64_t block, uint32_t stream, size_t count,
                   const std::array<uint32_t*, 4>& out) {
  for (size_t i = 0; i < RoundUp(count, kGroupPadding); ++i) {
    const auto words = PhiloxBlock(key, absl::MakeUint128(stream + i, block));
    for (size_t w = 0; w < words.size(); ++w) out[w][i] = words[w];
  }
}

#else

// A round's latency is several times its cost, so several vectors go through together.
constexpr size_t kInterleave = 4;

// Each lane is a block. The multiplier takes the even lanes and then the odd ones, so its results
// come back with every four lanes in the order 0 2 1 3. Words 2 and 3 are kept in that order: a
// round sends each pair of words to the other's place, so nothing ever needs sorting.
template <class D>
struct State {
  hn::Vec<D> x0, x1, x2, x3;
};

template <class D>
using Wide = hn::Repartition<uint64_t, D>;

// A 64-bit number for each lane of D.
template <class D>
struct WideLanes {
  hn::Vec<Wide<D>> a, b;

  HWY_INLINE auto Lows() const { return AlternateLanes<0>(Words(a), Words(b)); }
  HWY_INLINE auto Highs() const { return AlternateLanes<1>(Words(a), Words(b)); }

  static HWY_INLINE auto Words(hn::Vec<Wide<D>> v) { return hn::BitCast(D(), v); }
};

template <class D>
HWY_INLINE WideLanes<D> Multiply(D d, hn::Vec<D> x, uint32_t multiplier) {
  const auto odd = hn::BitCast(d, hn::ShiftRight<32>(hn::BitCast(Wide<D>(), x)));
  return {hn::MulEven(x, hn::Set(d, multiplier)), hn::MulEven(odd, hn::Set(d, multiplier))};
}

struct Constants {
  explicit Constants(uint64_t first_key) : key(first_key) {
    // Short of registers, GCC rebuilds a known constant inside the loop, in three instructions. One
    // that it cannot see through becomes a memory operand, for none.
    __asm__("" : "+r"(multiplier0), "+r"(multiplier1));
  }

  uint32_t k0(uint32_t round) const { return Low32(key) + round * kPhiloxKeyStep0; }
  uint32_t k1(uint32_t round) const { return High32(key) + round * kPhiloxKeyStep1; }

  uint64_t key;
  uint32_t multiplier0 = kPhiloxMultiplier0;
  uint32_t multiplier1 = kPhiloxMultiplier1;
};

template <class D>
HWY_INLINE State<D> Round(const State<D>& s, const Constants& c, uint32_t round) {
  const D d;
  const WideLanes<D> p = Multiply(d, s.x0, c.multiplier0);
  const WideLanes<D> q = Multiply(d, s.x2, c.multiplier1);
  return {hn::Xor3(q.Highs(), s.x1, hn::Set(d, c.k0(round))), q.Lows(),
          hn::Xor3(p.Highs(), s.x3, hn::Set(d, c.k1(round))), p.Lows()};
}

// 0, gap, 1, gap + 1, ...
template <class D64>
HWY_INLINE hn::Vec<D64> TwoCounts(D64 d, uint64_t gap) {
  const auto lane = hn::Iota(d, 0);
  const auto is_odd = hn::TestBit(lane, hn::Set(d, 1));
  return hn::ShiftRight<1>(lane) + hn::IfThenElseZero(is_odd, hn::Set(d, gap));
}

// Shuffles stay within 128 bits. So that the stores still come out consecutive, a vector with n
// such parts has blocks j, n + j, 2n + j and 3n + j in part j.
template <class D>
constexpr size_t kParts = hn::MaxLanes(D()) / 4;

template <class D>
HWY_INLINE WideLanes<D> LoadCounters(D, const uint64_t* from, uint64_t base) {
  const Wide<D> d;
  const auto order = hn::IndicesFromVec(d, TwoCounts(d, kParts<D>));
  return {hn::TableLookupLanes(hn::LoadU(d, from), order) + hn::Set(d, base),
          hn::TableLookupLanes(hn::LoadU(d, from + hn::MaxLanes(d)), order) + hn::Set(d, base)};
}

template <class D>
HWY_INLINE void StoreState(const State<D>& s, size_t i, uint32_t* blocks) {
  uint32_t* const out = blocks + 4 * i;
  const D d;
  const Wide<D> wide;
  const size_t lanes = hn::MaxLanes(d);
  const auto fronts01 = hn::BitCast(wide, hn::InterleaveLower(d, s.x0, s.x1));
  const auto fronts23 = hn::BitCast(wide, hn::InterleaveUpper(d, s.x0, s.x1));
  const auto backs02 = hn::BitCast(wide, hn::InterleaveLower(d, s.x2, s.x3));
  const auto backs13 = hn::BitCast(wide, hn::InterleaveUpper(d, s.x2, s.x3));
  Store(hn::BitCast(d, hn::InterleaveLower(wide, fronts01, backs02)), out);
  Store(hn::BitCast(d, hn::CombineShiftRightBytes<8>(wide, backs13, fronts01)), out + lanes);
  Store(hn::BitCast(d, hn::OddEven(backs02, fronts23)), out + 2 * lanes);
  Store(hn::BitCast(d, hn::InterleaveUpper(wide, fronts23, backs13)), out + 3 * lanes);
}

// Takes every four lanes from the order 0 1 2 3 to 0 2 1 3, or back.
template <class D>
HWY_INLINE hn::Vec<D> SwapMiddleLanes(D d, hn::Vec<D> x) {
  alignas(64) static constexpr int32_t kOrder[] = {0, 2,  1, 3,  4,  6,  5,  7,
                                                   8, 10, 9, 11, 12, 14, 13, 15};
  return hn::TableLookupLanes(x, hn::SetTableIndices(d, kOrder));
}

// For a state whose lanes hold consecutive blocks, to an array for each word.
template <class D>
HWY_INLINE void StoreState(const State<D>& s, size_t i, const std::array<uint32_t*, 4>& out) {
  Store(s.x0, out[0] + i);
  Store(s.x1, out[1] + i);
  Store(SwapMiddleLanes(D(), s.x2), out[2] + i);
  Store(SwapMiddleLanes(D(), s.x3), out[3] + i);
}

template <size_t kVectors, class D, class Start, class Out>
HWY_INLINE void FinishVectors(D d, const Constants& c, size_t first, const Start& start, Out out) {
  const size_t lanes = hn::MaxLanes(d);
  State<D> states[kVectors] = {};
#pragma GCC unroll 4
  for (size_t v = 0; v < kVectors; ++v) states[v] = start(d, first + v * lanes);
#pragma GCC unroll 8
  for (uint32_t round = 2; round < kPhiloxRounds; ++round) {
#pragma GCC unroll 4
    for (State<D>& state : states) state = Round(state, c, round);
  }
#pragma GCC unroll 4
  for (size_t v = 0; v < kVectors; ++v) StoreState(states[v], first + v * lanes, out);
}

// `start(d, i)` gives blocks i, i + 1, ... after two rounds, in vectors of d's width.
template <class Start, class Out>
HWY_INLINE void Finish(const Constants& c, size_t count, const Start& start, Out out) {
  const Tag<uint32_t> widest;
  const hn::CappedTag<uint32_t, kGroupPadding> narrow;
  const size_t step = kInterleave * hn::MaxLanes(widest);
  const size_t padded = RoundUp(count, kGroupPadding);
  size_t i = 0;
  for (; i + step <= padded; i += step) FinishVectors<kInterleave>(widest, c, i, start, out);
  for (; i < padded; i += hn::MaxLanes(narrow)) FinishVectors<1>(narrow, c, i, start, out);
}

void BlocksAt(uint64_t key, const uint64_t* low, const uint64_t* high, size_t count,
              uint32_t* out) {
  const Constants c(key);
  const auto start = [&]<class D>(D d, size_t i) TW_INLINE_LAMBDA {
    const WideLanes<D> front = LoadCounters(d, low + i, 0);
    const WideLanes<D> in_order = LoadCounters(d, high + i, 0);
    const WideLanes<D> back = {hn::InterleaveLower(Wide<D>(), in_order.a, in_order.b),
                               hn::InterleaveUpper(Wide<D>(), in_order.a, in_order.b)};
    const State<D> counters = {front.Lows(), front.Highs(), back.Lows(), back.Highs()};
    return Round(Round(counters, c, 0), c, 1);
  };
  Finish(c, count, start, out);
}

void AcrossStreams(uint64_t key, uint64_t block, uint32_t stream, size_t count,
                   const std::array<uint32_t*, 4>& out) {
  const Constants c(key);
  const auto start = [&]<class D>(D d, size_t i) TW_INLINE_LAMBDA {
    const auto streams = SwapMiddleLanes(d, hn::Iota(d, 0)) + hn::Set(d, Low32(stream + i));
    const State<D> counters = {hn::Set(d, Low32(block)), hn::Set(d, High32(block)), streams,
                               hn::Zero(d)};
    return Round(Round(counters, c, 0), c, 1);
  };
  Finish(c, count, start, out);
}

// While only the counter's lowest word moves, three of the first four multiplies are constant or
// grow by a constant.
void ConsecutiveBlocks(uint64_t key, absl::uint128 first, size_t count, uint32_t* out) {
  const Constants c(key);
  const uint64_t low = absl::Uint128Low64(first);
  const uint64_t high = absl::Uint128High64(first);
  const uint64_t q = uint64_t{kPhiloxMultiplier1} * Low32(high);
  const uint64_t next_p = uint64_t{kPhiloxMultiplier0} * (High32(q) ^ High32(low) ^ c.k0(0));
  const auto start = [&]<class D>(D d, size_t i) TW_INLINE_LAMBDA {
    const Wide<D> wide;
    const auto even_blocks = hn::BitCast(d, TwoCounts(wide, 2 * kParts<D>) + hn::Set(wide, low));
    const auto even_p =
        hn::MulEven(even_blocks, hn::Set(d, c.multiplier0)) + hn::Set(wide, i * c.multiplier0);
    const WideLanes<D> p = {even_p, even_p + hn::Set(wide, kParts<D> * c.multiplier0)};
    const WideLanes<D> next_q =
        Multiply(d, p.Highs() ^ hn::Set(d, High32(high) ^ c.k1(0)), c.multiplier1);
    return State<D>{next_q.Highs() ^ hn::Set(d, Low32(q) ^ c.k0(1)), next_q.Lows(),
                    p.Lows() ^ hn::Set(d, High32(next_p) ^ c.k1(1)), hn::Set(d, Low32(next_p))};
  };
  Finish(c, count, start, out);
}

// For groups whose counters all share their high 64 bits, and so one multiply.
void ScatteredBlocks(uint64_t key, absl::uint128 base, const Tile& tile, uint32_t* out) {
  const Constants c(key);
  const uint64_t high = absl::Uint128High64(base);
  const uint64_t q = uint64_t{kPhiloxMultiplier1} * Low32(high);
  const uint64_t* groups = tile.groups;
  const auto start = [&]<class D>(D d, size_t i) TW_INLINE_LAMBDA {
    const WideLanes<D> low = LoadCounters(d, groups + i, absl::Uint128Low64(base));
    const WideLanes<D> p = Multiply(d, low.Lows(), c.multiplier0);
    return Round(State<D>{low.Highs() ^ hn::Set(d, High32(q) ^ c.k0(0)), hn::Set(d, Low32(q)),
                          p.Highs() ^ hn::Set(d, High32(high) ^ c.k1(0)), p.Lows()},
                 c, 1);
  };
  Finish(c, tile.count, start, out);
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
HWY_EXPORT(AcrossStreams);

void PhiloxBlocks(uint64_t key, absl::uint128 base, const Tile& tile, uint32_t* out) {
  HWY_DYNAMIC_DISPATCH(Blocks)(key, base, tile, out);
}

void PhiloxBlocksAt(uint64_t key, const uint64_t* low, const uint64_t* high, size_t count,
                    uint32_t* out) {
  HWY_DYNAMIC_DISPATCH(BlocksAt)(key, low, high, count, out);
}

void PhiloxAcrossStreams(uint64_t key, uint64_t block, uint32_t stream, size_t count,
                         const std::array<uint32_t*, 4>& out) {
  HWY_DYNAMIC_DISPATCH(AcrossStreams)(key, block, stream, count, out);
}

}  // namespace tensorwell::internal
#endif

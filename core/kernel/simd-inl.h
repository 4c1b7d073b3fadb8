// What every kernel file shares. Such a file is compiled once for each vector target, so it begins:
//
//   #undef HWY_TARGET_INCLUDE
//   #define HWY_TARGET_INCLUDE "tensorwell/core/folder/file.cc"
//   #include "hwy/foreach_target.h"
//   #include "tensorwell/core/kernel/simd-inl.h"
//
// and it must include all its ordinary headers before those lines.
//
// Always initialise a struct of vectors with braces: GCC builds an implicit constructor for the
// baseline CPU, which cannot make NEON's vectors.

#if defined(TENSORWELL_CORE_KERNEL_SIMD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORWELL_CORE_KERNEL_SIMD_INL_H_
#undef TENSORWELL_CORE_KERNEL_SIMD_INL_H_
#else
#define TENSORWELL_CORE_KERNEL_SIMD_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "hwy/highway.h"
#include "tensorwell/core/dtypes/float_format.h"
#include "tensorwell/core/dtypes/types.h"
#include "tensorwell/core/kernel/source.h"

// For a lambda in a kernel's inner loop.
#define TW_INLINE_LAMBDA __attribute__((always_inline)) HWY_ATTR

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vec = hn::Vec<Tag<T>>;

// Rounds `value` to the lane type.
template <class V>
HWY_INLINE V Splat(double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(value));
}

// The rest of the names that element/'s formulas are written with.
using hn::Abs;
using hn::GetLane;
using hn::IfThenElse;
using hn::IfThenZeroElse;
using hn::Max;
using hn::Min;
using hn::OrAnd;
using hn::ShiftLeft;
using hn::ShiftRight;
using hn::Sqrt;

template <class V>
using LaneOf = hn::TFromV<V>;

template <class T>
HWY_INLINE Vec<T> Constant(T value) {
  return hn::Set(Tag<T>(), value);
}

HWY_INLINE Vec<float> ToFloat(Vec<int32_t> x) { return hn::ConvertTo(Tag<float>(), x); }

template <class V, class Mask>
HWY_INLINE bool InAnyLane(Mask condition) {
  return !hn::AllFalse(hn::DFromV<V>(), condition);
}

#include "tensorwell/core/element/operators-inl.h"

template <class T>
HWY_INLINE Vec<T> Load(const T* from) {
  return hn::LoadU(Tag<T>(), from);
}

template <class V>
HWY_INLINE void Store(V value, hn::TFromV<V>* to) {
  hn::StoreU(value, hn::DFromV<V>(), to);
}

// The same bits as lanes of type T.
template <class T, class V>
HWY_INLINE Vec<T> As(V value) {
  return hn::BitCast(Tag<T>(), value);
}

// As many values as a vector of Wide holds, each converted exactly.
template <class Wide, class T>
HWY_INLINE Vec<Wide> LoadWidened(const T* from) {
  if constexpr (sizeof(T) == sizeof(Wide)) {
    return Load(from);
  } else {
    return hn::PromoteTo(Tag<Wide>(), hn::LoadU(hn::Rebind<T, Tag<Wide>>(), from));
  }
}

// Calls `store(i, compute(i))` for i = 0, kStep, ... below `count` rounded up to 32. A long formula
// is one chain of dependent steps, which leaves the CPU idle; so several are computed before any is
// stored, which lets the compiler weave them together.
template <size_t kStep, class Compute, class StoreResult>
HWY_INLINE void Weave(size_t count, const Compute& compute, const StoreResult& store) {
  const size_t padded = RoundUp(count, 32);
  size_t i = 0;
  if constexpr (HWY_TARGET != HWY_SCALAR) {
    for (; i + 4 * kStep <= padded; i += 4 * kStep) {
      const auto first = compute(i);
      const auto second = compute(i + kStep);
      const auto third = compute(i + 2 * kStep);
      const auto fourth = compute(i + 3 * kStep);
      store(i, first);
      store(i + kStep, second);
      store(i + 2 * kStep, third);
      store(i + 3 * kStep, fourth);
    }
  }
  for (; i < padded; i += kStep) store(i, compute(i));
}

// The 64-bit products of each lane's low 32 bits.
HWY_INLINE Vec<uint64_t> MultiplyLowHalves(Vec<uint64_t> a, Vec<uint64_t> b) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(Tag<uint64_t>(), (hn::GetLane(a) & UINT32_MAX) * (hn::GetLane(b) & UINT32_MAX));
#else
  return hn::MulEven(As<uint32_t>(a), As<uint32_t>(b));
#endif
}

struct WideProduct {
  Vec<uint64_t> high, low;
};

// The 128-bit products of each lane.
HWY_INLINE WideProduct MultiplyWide(Vec<uint64_t> a, Vec<uint64_t> b) {
  const auto low_half = hn::Set(Tag<uint64_t>(), UINT32_MAX);
  const auto a_high = hn::ShiftRight<32>(a);
  const auto b_high = hn::ShiftRight<32>(b);
  const auto lowest = MultiplyLowHalves(a, b);
  const auto first = MultiplyLowHalves(a_high, b) + hn::ShiftRight<32>(lowest);
  const auto second = MultiplyLowHalves(a, b_high) + (first & low_half);
  return {
      MultiplyLowHalves(a_high, b_high) + hn::ShiftRight<32>(first) + hn::ShiftRight<32>(second),
      hn::OrAnd(hn::ShiftLeft<32>(second), lowest, low_half)};
}

template <class T>
struct TwoVectors {
  Vec<T> front, back;
};

// a0 b0 a1 b1 ...
template <class V>
HWY_INLINE TwoVectors<hn::TFromV<V>> Interleave(V a, V b) {
  const hn::DFromV<V> d;
  HWY_ALIGN hn::TFromV<V> both[2 * hn::MaxLanes(d)];
  hn::StoreInterleaved2(a, b, d, both);
  return {Load(both), Load(both + hn::MaxLanes(d))};
}

// The even or odd 32-bit lanes of two vectors: in each 128 bits, a0 a2 b0 b2 or a1 a3 b1 b3. That
// is one instruction on x86, which Highway offers only with a second that sorts the lanes.
template <int kParity, class V>
HWY_INLINE V AlternateLanes(V a, V b) {
#if HWY_TARGET == HWY_SCALAR
  return kParity == 0 ? a : b;
#else
  const hn::DFromV<V> d;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  constexpr int kPicks = kParity == 0 ? 0b10'00'10'00 : 0b11'01'11'01;
  const hn::Rebind<float, decltype(d)> floats;
  auto result = hn::BitCast(floats, a);
  if constexpr (sizeof(V) == 32) {
    result.raw = _mm256_shuffle_ps(result.raw, hn::BitCast(floats, b).raw, kPicks);
  } else {
    result.raw = _mm512_shuffle_ps(result.raw, hn::BitCast(floats, b).raw, kPicks);
  }
  return hn::BitCast(d, result);
#else
  static_assert(sizeof(V) == 16);
  return kParity == 0 ? hn::ConcatEven(d, b, a) : hn::ConcatOdd(d, b, a);
#endif
#endif
}

// Undoes AlternateLanes.
HWY_INLINE TwoVectors<float> JoinAlternateLanes(Vec<float> even, Vec<float> odd) {
#if HWY_TARGET == HWY_SCALAR
  return {even, odd};
#else
  const Tag<float> d;
  return {hn::InterleaveLower(d, even, odd), hn::InterleaveUpper(d, even, odd)};
#endif
}

// The high 32 bits of each lane's product with `factor`.
HWY_INLINE Vec<uint32_t> MultiplyHigh(Vec<uint32_t> a, uint32_t factor) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(Tag<uint32_t>(), static_cast<uint32_t>(uint64_t{hn::GetLane(a)} * factor >> 32));
#else
  const auto b = hn::Set(Tag<uint32_t>(), factor);
  const auto even = As<uint32_t>(hn::MulEven(a, b));
  const auto odd = As<uint32_t>(hn::MulEven(hn::Shuffle2301(a), b));
  return hn::OddEven(odd, hn::Shuffle2301(even));
#endif
}

// Converts a whole number below 2^52 exactly, which AVX2 has no instruction for.
HWY_INLINE Vec<uint64_t> SmallToInteger(Vec<double> whole) {
  return As<uint64_t>(whole + 0x1p52) ^ As<uint64_t>(Splat<Vec<double>>(0x1p52));
}

}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// From words to the uniform and normal values that samplers start with, as in docs/stream.md.

#if defined(TENSORWELL_CORE_SAMPLERS_DRAWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORWELL_CORE_SAMPLERS_DRAWS_INL_H_
#undef TENSORWELL_CORE_SAMPLERS_DRAWS_INL_H_
#else
#define TENSORWELL_CORE_SAMPLERS_DRAWS_INL_H_
#endif

#include "tensorwell/core/math/math-inl.h"
#include "tensorwell/core/samplers/output-inl.h"
#include "tensorwell/core/samplers/rejection.h"
#include "tensorwell/core/samplers/sampler.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {

template <class W>
inline constexpr size_t kLanesOf = hn::MaxLanes(Tag<W>());

// A draw is as wide as the type that it becomes: one word, or two from neighbouring planes.
template <class W>
inline constexpr size_t kWordsPerDraw = sizeof(W) / sizeof(uint32_t);

template <class W>
using DrawOf = Vec<hwy::UnsignedFromSize<sizeof(W)>>;

// Draw `draw` of scalars i, i + 1, ...
template <class W>
HWY_INLINE DrawOf<W> LoadDraw(const uint32_t (*words)[kTileScalars], size_t draw, size_t i) {
  if constexpr (sizeof(W) == 4) {
    return Load(words[draw] + i);
  } else {
    return hn::ShiftLeft<32>(LoadWidened<uint64_t>(words[2 * draw] + i)) |
           LoadWidened<uint64_t>(words[2 * draw + 1] + i);
  }
}

// One draw for each scalar of a tile.
template <class W>
struct TileDraws {
  HWY_INLINE TileDraws(const Planes& planes, uint64_t draw, const Tile& tile) {
    for (size_t j = 0; j < kWordsPerDraw<W>; ++j) planes.Read(2 * draw + j, tile, words[j]);
  }

  HWY_INLINE DrawOf<W> At(size_t i) const { return LoadDraw<W>(words, 0, i); }

  HWY_ALIGN uint32_t words[kWordsPerDraw<W>][kTileScalars];
};

// A parameter for each scalar of a tile.
template <class T>
struct TileParameter {
  HWY_INLINE TileParameter(const Broadcast& parameter, const Tile& tile)
      : mask(parameter.varies() ? SIZE_MAX : 0) {
    if (parameter.varies()) {
      parameter.Load(tile, values);
    } else {
      Store(Splat<Vec<T>>(parameter.least()), values);
    }
  }

  HWY_INLINE Vec<T> At(size_t i) const { return Load(values + (i & mask)); }

  // For SampleByRejection.
  const T* varying() const { return mask != 0 ? values : nullptr; }

  HWY_ALIGN T values[kTileScalars];
  size_t mask;
};

// The scalars that a kernel computes: the tile's, and its padding.
inline size_t PaddedScalars(const Tile& tile) { return tile.padded_count() * kGroupScalars; }

// Records which of scalars i, i + 1, ... were rejected.
template <class T, class Mask>
HWY_INLINE void Reject(Mask rejected, size_t i, Try<T>& outcome) {
  uint8_t bytes[8] = {};
  hn::StoreMaskBits(Tag<T>(), rejected, bytes);
  const uint64_t bits = kLanesOf<T> > 8 ? bytes[0] | bytes[1] << 8 : bytes[0];
  outcome.rejected[i / 64] |= bits << (i % 64);
}

// The nearest double to `x * 2^-64 + offset`. The high half and `offset` are summed exactly.
HWY_INLINE Vec<double> Fraction(Vec<uint64_t> x, double offset) {
  const Tag<uint64_t> d;
  const auto high = As<double>(hn::ShiftRight<32>(x) | As<uint64_t>(Splat<Vec<double>>(0x1p20)));
  const auto low = hn::OrAnd(As<uint64_t>(Splat<Vec<double>>(0x1p-12)), x, hn::Set(d, UINT32_MAX));
  return (high - (0x1p20 + 0x1p-12 - offset)) + As<double>(low);
}

// Uniform on [0, 1), on an even grid.
HWY_INLINE Vec<float> Unit(Vec<uint32_t> draw) {
  return hn::ConvertTo(Tag<float>(), As<int32_t>(hn::ShiftRight<8>(draw))) * 0x1p-24;
}
HWY_INLINE Vec<double> Unit(Vec<uint64_t> draw) {
  return Fraction(draw & hn::Set(Tag<uint64_t>(), ~uint64_t{0x7FF}), 0);
}

// Uniform on (0, 1], and finest near 0, where a logarithm needs it.
HWY_INLINE Vec<float> Positive(Vec<uint32_t> draw) {
  return hn::ConvertTo(Tag<float>(), As<int32_t>(hn::ShiftRight<1>(draw))) * 0x1p-31 + 0x1p-32;
}
HWY_INLINE Vec<double> Positive(Vec<uint64_t> draw) {
  const auto low = SmallToDouble(draw & hn::Set(Tag<uint64_t>(), UINT32_MAX));
  return SmallToDouble(hn::ShiftRight<32>(draw)) * 0x1p-32 + (low + 0.5) * 0x1p-64;
}

// A draw as a fraction of a turn, folded by half turns to an angle of pi * x with |x| <= 1/2.
template <class W>
struct Angle {
  Vec<W> x;
  Vec<W> sign;  // -0 where the fold turned the vector round.
};

HWY_INLINE Angle<float> Fold(Vec<uint32_t> draw) {
  const Tag<uint32_t> d;
  return {hn::ConvertTo(Tag<float>(), As<int32_t>(draw + draw)) * 0x1p-32,
          As<float>((draw + hn::Set(d, 1U << 30)) & hn::Set(d, 1U << 31))};
}
HWY_INLINE Angle<double> Fold(Vec<uint64_t> draw) {
  const Tag<uint64_t> d;
  const auto shifted = draw + hn::Set(d, uint64_t{1} << 62);
  return {Fraction(shifted + shifted, -0.5), As<double>(shifted & hn::Set(d, uint64_t{1} << 63))};
}

template <class Draw>
HWY_INLINE auto Radius(Draw draw) {
  return hn::Sqrt(-2.0 * Log(Positive(draw)));
}

// One standard normal from two draws of the same scalar: the sine of a Box-Muller pair.
template <class Draw>
HWY_INLINE auto StandardNormal(Draw radius, Draw turn) {
  const auto angle = Fold(turn);
  return (Radius(radius) ^ angle.sign) * SinPi(angle.x);
}

}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

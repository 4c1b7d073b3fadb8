// The draws and parameters of a tile, as vectors.

#if defined(TENSORWELL_CORE_DISTRIBUTIONS_DRAWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORWELL_CORE_DISTRIBUTIONS_DRAWS_INL_H_
#undef TENSORWELL_CORE_DISTRIBUTIONS_DRAWS_INL_H_
#else
#define TENSORWELL_CORE_DISTRIBUTIONS_DRAWS_INL_H_
#endif

#include "tensorwell/core/distributions/rejection.h"
#include "tensorwell/core/distributions/sampler.h"
#include "tensorwell/core/kernel/math-inl.h"
#include "tensorwell/core/kernel/output-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {

#include "tensorwell/core/element/draws-inl.h"

template <class W>
inline constexpr size_t kLanesOf = hn::MaxLanes(Tag<W>());

// A draw is as wide as the type that it becomes: one word, or two from neighbouring planes.
template <class W>
inline constexpr size_t kWordsPerDraw = sizeof(W) / sizeof(uint32_t);  // NOLINT(*-sizeof-*)

// Draw `draw` of scalars i, i + 1, ...
template <class W>
HWY_INLINE auto LoadDraw(const uint32_t (*words)[kTileScalars], size_t draw, size_t i) {
  if constexpr (sizeof(W) == 4) {
    return Load(words[draw] + i);
  } else {
    return WideDraw{LoadWidened<uint64_t>(words[2 * draw] + i),
                    LoadWidened<uint64_t>(words[2 * draw + 1] + i)};
  }
}

// One draw for each scalar of a tile.
template <class W>
struct TileDraws {
  HWY_INLINE TileDraws(const Planes& planes, uint64_t draw, const Tile& tile) {
    for (size_t j = 0; j < kWordsPerDraw<W>; ++j) planes.Read(2 * draw + j, tile, words[j]);
  }

  HWY_INLINE auto At(size_t i) const { return LoadDraw<W>(words, 0, i); }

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
  T Of(size_t i) const { return values[i & mask]; }

  // For SampleByRejection.
  const T* varying() const { return mask != 0 ? values : nullptr; }

  HWY_ALIGN T values[kTileScalars];
  size_t mask;
};

// The scalars that a kernel computes: the tile's, and its padding.
inline size_t PaddedScalars(const Tile& tile) { return tile.padded_count() * kGroupScalars; }

// Stores `compute(i)` at out + i, for `count` scalars rounded up to a multiple of 32.
template <class T, class Compute>
HWY_INLINE void Tabulate(size_t count, T* out, const Compute& compute) {
  Weave<kLanesOf<T>>(count, compute,
                     [&](size_t i, Vec<T> value) TW_INLINE_LAMBDA { Store(value, out + i); });
}

// Records which of scalars i, i + 1, ... were rejected.
template <class T, class Mask>
HWY_INLINE void Reject(Mask rejected, size_t i, Try<T>& outcome) {
  uint8_t bytes[8] = {};
  hn::StoreMaskBits(Tag<T>(), rejected, bytes);
  const uint64_t bits = kLanesOf<T> > 8 ? bytes[0] | bytes[1] << 8 : bytes[0];
  outcome.rejected[i / 64] |= bits << (i % 64);
}

// A standard normal from draws 0 and 1 of each scalar: the sine of a Box-Muller pair.
template <class W>
void StandardNormals(const uint32_t (*words)[kTileScalars], size_t count, W* out) {
  Tabulate(count, out,
           [&](size_t i) TW_INLINE_LAMBDA { return Log(Positive(LoadDraw<W>(words, 0, i))); });
  Tabulate(count, out, [&](size_t i) TW_INLINE_LAMBDA {
    const Angle<W> angle = Fold(LoadDraw<W>(words, 1, i));
    return Radius(Load(out + i), angle) * Sine(angle);
  });
}

}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

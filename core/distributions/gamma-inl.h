// Gamma variates, which `beta` uses too.

#if defined(TENSORWELL_CORE_DISTRIBUTIONS_GAMMA_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORWELL_CORE_DISTRIBUTIONS_GAMMA_INL_H_
#undef TENSORWELL_CORE_DISTRIBUTIONS_GAMMA_INL_H_
#else
#define TENSORWELL_CORE_DISTRIBUTIONS_GAMMA_INL_H_
#endif

#include "tensorwell/core/distributions/draws-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {

template <class W>
struct GammaConstants {
  Vec<W> d, c;

  static HWY_INLINE GammaConstants For(Vec<W> shape) {
    const Vec<W> d = hn::IfThenElse(shape < 1.0, shape + 1.0, shape) - 1.0 / 3;
    return {d, 1.0 / (3.0 * hn::Sqrt(d))};
  }
};

// Marsaglia and Tsang, "A simple method for generating gamma variables": d * (1 + t)^3 for a scaled
// normal t. Up to this |t|, formulas that do not round 1 + t take over.
template <class W>
inline constexpr double kSmallGammaStep = sizeof(W) == 4 ? 0x1p-4 : 0x1p-8;

// Their test cancels badly at large shapes, so this uses its equal, 3 * d times what is left of
// log(1 + t) after three terms of its series.
template <class V>
HWY_INLINE auto AcceptsGamma(V d, V t, V u) {
  const V v = 1.0 + t;
  const V s = v - 1.0;  // The t that v really holds.
  const V t2 = t * t;
  const V rest = hn::IfThenElse(hn::Abs(t) < kSmallGammaStep<LaneOf<V>>,
                                (t2 * t2) * Horner(t, -1.0 / 4, 1.0 / 5, -1.0 / 6, 1.0 / 7),
                                Log(v) - s * Horner(s, 1.0, -1.0 / 2, 1.0 / 3));
  return hn::And(0.0 < v, Log(u) < d * (3.0 * rest));
}

// Implies AcceptsGamma, and takes no logarithm: log(u) <= u - 1, and the rest of the series is at
// least -t^4 / (4 * min(1 + t, 1)). Using 0.8 for 3/4 allows for rounding, which is under 1% there.
template <class V>
HWY_INLINE auto SurelyAcceptsGamma(V d, V t, V u) {
  const V t2 = t * t;
  return (0.8 * d) * (t2 * t2) < (1.0 - u) * hn::Min(1.0 + t, Splat<V>(1));
}

template <class W>
void TryGamma(const TileParameter<W>& shape, Try<W>& attempt) {
  using V = Vec<W>;
  HWY_ALIGN W open_d[kTileScalars];
  HWY_ALIGN W open_t[kTileScalars];
  HWY_ALIGN W open_u[kTileScalars];
  StandardNormals(attempt.words, attempt.count, open_t);
  auto k = GammaConstants<W>::For(shape.At(0));
  for (size_t i = 0; i < attempt.count; i += kLanesOf<W>) {
    if (attempt.parameter != nullptr) k = GammaConstants<W>::For(Load(attempt.parameter + i));
    const V t = k.c * Load(open_t + i);
    const V u = Positive(LoadDraw<W>(attempt.words, 2, i));
    const V v = 1.0 + t;
    Store(hn::IfThenElse(hn::Abs(t) < kSmallGammaStep<W>, k.d + k.d * (t * (3.0 + t * (3.0 + t))),
                         k.d * (v * v * v)),
          attempt.values + i);
    Reject(hn::Not(SurelyAcceptsGamma(k.d, t, u)), i, attempt);
    Store(k.d, open_d + i);
    Store(t, open_t + i);
    Store(u, open_u + i);
  }

  // The few scalars that are still open move to the front, and take the whole test.
  uint16_t lanes[kTileScalars];
  const size_t count =
      ListRejected(attempt, [](size_t i) { return static_cast<uint16_t>(i); }, lanes);
  for (size_t j = 0; j < count; ++j) {
    for (W* values : {open_d, open_t, open_u}) values[j] = values[lanes[j]];
  }
  Try<W> open{.count = count};
  for (size_t j = 0; j < count; j += kLanesOf<W>) {
    Reject(hn::Not(AcceptsGamma(Load(open_d + j), Load(open_t + j), Load(open_u + j))), j, open);
  }
  attempt.rejected = {};
  for (size_t j = 0; j < count; ++j) {
    attempt.rejected[lanes[j] / 64] |= (open.rejected[j / 64] >> (j % 64) & 1) << (lanes[j] % 64);
  }
}

// Gamma(shape) variates, or Gamma(shape + 1) where shape < 1. Try a starts at draw
// first + a * stride.
template <class W>
void SampleLiftedGamma(const Planes& planes, uint64_t first, uint64_t stride,
                       const Broadcast& shape, const Tile& tile, W* values) {
  const TileParameter<W> shapes(shape, tile);
  SampleByRejection<W>(
      planes, DrawSchedule<W>(first, 3, stride), tile, shapes.varying(),
      [&](Try<W>& attempt) HWY_ATTR { TryGamma(shapes, attempt); }, values);
}

// Gamma(shape) is Gamma(shape + 1) * u^(1 / shape). This is log(u), or 0 where shape >= 1.
HWY_INLINE Vec<double> LogOfDrop(WideDraw draw, Vec<double> shape) {
  return hn::IfThenElseZero(shape < 1.0, Log(Positive(draw)));
}

}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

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
// normal t. Their test cancels badly at large shapes, so this uses its equal, 3 * d times what is
// left of log(1 + t) after three terms of its series.
//
// Each pass is a short chain, so that the CPU can overlap many vectors.
template <class W>
void TryGamma(const TileParameter<W>& shape, Try<W>& attempt) {
  using V = Vec<W>;
  constexpr double kSmall = sizeof(W) == 4 ? 0x1p-4 : 0x1p-8;
  HWY_ALIGN W log_u[kTileScalars];
  W* const normal = attempt.values;
  Tabulate(attempt.count, log_u, [&](size_t i) TW_INLINE_LAMBDA {
    return Log(Positive(LoadDraw<W>(attempt.words, 2, i)));
  });
  StandardNormals(attempt.words, attempt.count, normal);
  auto k = GammaConstants<W>::For(shape.At(0));
  for (size_t i = 0; i < attempt.count; i += kLanesOf<W>) {
    if (attempt.parameter != nullptr) k = GammaConstants<W>::For(Load(attempt.parameter + i));
    const V t = k.c * Load(normal + i);
    const V v = 1.0 + t;
    const V s = v - 1.0;  // The t that v really holds.
    const auto small = hn::Abs(t) < kSmall;
    const V t2 = t * t;
    const V rest =
        hn::IfThenElse(small, (t2 * t2) * Horner(t, -1.0 / 4, 1.0 / 5, -1.0 / 6, 1.0 / 7),
                       Log(v) - s * Horner(s, 1.0, -1.0 / 2, 1.0 / 3));
    Store(hn::IfThenElse(small, k.d + k.d * (t * (3.0 + t * (3.0 + t))), k.d * (v * v * v)),
          attempt.values + i);
    Reject(hn::Not(hn::And(0.0 < v, Load(log_u + i) < k.d * (3.0 * rest))), i, attempt);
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

#include "tensorwell/core/kernel/array_math.h"

#include <cmath>
#include <cstdint>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/kernel/array_math.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/kernel/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

using Doubles = Vec<double>;
constexpr size_t kDoubleLanes = hn::MaxLanes(Tag<double>());

// As many lanes of type T as a vector has doubles.
template <class T>
using Paired = hn::Rebind<T, Tag<double>>;

template <class T>
HWY_INLINE hn::Vec<Paired<T>> RoundTo(Doubles x) {
  if constexpr (sizeof(T) == sizeof(double)) {
    return x;
  } else {
    return hn::DemoteTo(Paired<T>(), x);
  }
}

// MulAdd rounds twice on a target with no such instruction. IEEE 754 defines std::fma to the bit.
template <class V>
HWY_INLINE V Fma(V a, V b, V c) {
#if HWY_NATIVE_FMA
  return hn::MulAdd(a, b, c);
#else
  constexpr size_t kLanes = hn::MaxLanes(hn::DFromV<V>());
  hn::TFromV<V> lanes[3][kLanes];
  Store(a, lanes[0]);
  Store(b, lanes[1]);
  Store(c, lanes[2]);
  for (size_t i = 0; i < kLanes; ++i) lanes[0][i] = std::fma(lanes[0][i], lanes[1][i], lanes[2][i]);
  return hn::LoadU(hn::DFromV<V>(), lanes[0]);
#endif
}

template <class T>
void FmaEach(T* x, size_t count, T factor, T addend) {
  const Tag<T> d;
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    Store(Fma(Load(x + i), hn::Set(d, factor), hn::Set(d, addend)), x + i);
  }
}

// As Weave, for vectors of doubles, but with no more padding than one vector's.
template <class Compute, class StoreResult>
HWY_INLINE void WeaveDoubles(size_t count, const Compute& compute, const StoreResult& store) {
  const size_t woven = count / 32 * 32;
  Weave<kDoubleLanes>(woven, compute, store);
  for (size_t i = woven; i < count; i += kDoubleLanes) store(i, compute(i));
}

template <class T>
void RadiusEach(T* u, size_t count) {
  WeaveDoubles(
      count, [&](size_t i) TW_INLINE_LAMBDA { return Log(LoadWidened<double>(u + i)); },
      [&](size_t i, Doubles log)
          TW_INLINE_LAMBDA { Store(hn::Sqrt(RoundTo<T>(-2.0 * log)), u + i); });
}

constexpr double kRounder = 0x1.8p52;  // Adding it leaves the nearest integer in the low bits.
constexpr double kQuarterTurn = 0x1.921fb54442d18p+0;

struct SineAndCosine {
  Doubles sine, cosine;
};

HWY_INLINE SineAndCosine SinCosOf(Doubles angle) {
  // The angle is k * pi/2 + r + tail. Each part of pi/2 is short enough for an exact product.
  const Doubles rounded = angle * 0x1.45f306dc9c883p-1 + kRounder;
  const Doubles k = rounded - kRounder;
  const Doubles rough = angle - k * kQuarterTurn;
  const Doubles excess = k * 0x1.1a62633145c00p-54;
  const Doubles r = rough - excess;
  const Doubles tail = ((rough - r) - excess) - k * 0x1.b839a252049c1p-104;

  // Taylor series, with the small terms summed first.
  const Doubles z = r * r;
  const Doubles half_z = 0.5 * z;
  const Doubles head = 1.0 - half_z;
  const Doubles odd = Horner(z, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880, -1.0 / 39916800,
                             1.0 / 6227020800, -1.0 / 1307674368000, 1.0 / 355687428096000);
  const Doubles even = Horner(z, 1.0 / 24, -1.0 / 720, 1.0 / 40320, -1.0 / 3628800, 1.0 / 479001600,
                              -1.0 / 87178291200, 1.0 / 20922789888000);
  const Doubles sine = r + (r * z * odd + tail * head);
  const Doubles cosine = head + (((1.0 - head) - half_z) + (z * z * even - r * tail));

  // Each quarter turn takes (sin, cos) to (cos, -sin).
  const auto turns = As<uint64_t>(rounded);
  const auto one = hn::Set(Tag<uint64_t>(), 1);
  const auto swap = hn::RebindMask(Tag<double>(), hn::TestBit(turns, one));
  const Doubles sine_sign = As<double>(hn::ShiftLeft<63>(hn::ShiftRight<1>(turns)));
  const Doubles cosine_sign = As<double>(hn::ShiftLeft<63>(hn::ShiftRight<1>(turns + one)));
  return {hn::Xor(hn::IfThenElse(swap, cosine, sine), sine_sign),
          hn::Xor(hn::IfThenElse(swap, sine, cosine), cosine_sign)};
}

// sin(angle + quarters * pi/2), for 0 or 1 quarters, within 2^-44 of itself. Its last bits depend
// on whether the CPU fuses MulAdd.
HWY_INLINE Doubles RoughSine(Doubles angle, Doubles quarters) {
  const auto splat = [](double value) TW_INLINE_LAMBDA { return Splat<Doubles>(value); };
  const Doubles half_turns =
      hn::MulAdd(angle, splat(0x1.45f306dc9c883p-2), 0.5 * quarters) + kRounder;
  const Doubles k = hn::MulSub(half_turns - kRounder, splat(2), quarters);
  const Doubles r =
      hn::NegMulAdd(k, splat(0x1.1a62633145c07p-54), hn::NegMulAdd(k, splat(kQuarterTurn), angle));
  const Doubles z = r * r;
  Doubles series = splat(1.0 / 355687428096000);
#pragma GCC unroll 8
  for (const double term : {-1.0 / 1307674368000, 1.0 / 6227020800, -1.0 / 39916800, 1.0 / 362880,
                            -1.0 / 5040, 1.0 / 120, -1.0 / 6, 1.0}) {
    series = hn::MulAdd(series, z, splat(term));
  }
  return hn::Xor(r * series, As<double>(hn::ShiftLeft<63>(As<uint64_t>(half_turns))));
}

// Whether every lane is so far from a tie that RoughSine's error cannot change its float32.
HWY_INLINE bool RoundsSurely(Doubles x) {
  constexpr uint64_t kTie = uint64_t{1} << 28;
  constexpr uint64_t kMargin = uint64_t{1} << 12;
  const auto past = (As<uint64_t>(x) + Constant(kTie + kMargin)) & Constant(2 * (kTie - kMargin));
  return hn::AllFalse(Tag<uint64_t>(), past == hn::Zero(Tag<uint64_t>()));
}

// Calls `store(i, value)` with SinCosOf's sine of each angle, or its cosine where `is_cosine(i)` is
// 1, rounded to T. For float32, the quicker formula nearly always tells that.
template <class T, class IsCosine, class StoreResult>
HWY_INLINE void SinOrCosEach(const T* angles, size_t count, const IsCosine& is_cosine,
                             const StoreResult& store) {
  const auto exact = [&](size_t i) HWY_ATTR {
    const SineAndCosine both = SinCosOf(LoadWidened<double>(angles + i));
    return hn::IfThenElse(0.0 < is_cosine(i), both.cosine, both.sine);
  };
  if constexpr (sizeof(T) == sizeof(double)) {
    for (size_t i = 0; i < count; i += kDoubleLanes) store(i, exact(i));
  } else {
    WeaveDoubles(
        count,
        [&](size_t i)
            TW_INLINE_LAMBDA { return RoughSine(LoadWidened<double>(angles + i), is_cosine(i)); },
        [&](size_t i, Doubles rough) TW_INLINE_LAMBDA {
          store(i, RoundTo<T>(HWY_LIKELY(RoundsSurely(rough)) ? rough : exact(i)));
        });
  }
}

template <class T>
void MultiplyEach(T* x, size_t count, const T* angles, const uint8_t* is_cosine) {
  const auto flags = [&](size_t i) TW_INLINE_LAMBDA {
    const auto bytes = hn::LoadU(Paired<uint8_t>(), is_cosine + i);
    return hn::PromoteTo(Tag<double>(), hn::PromoteTo(Paired<int32_t>(), bytes));
  };
  SinOrCosEach(angles, count, flags, [&](size_t i, hn::Vec<Paired<T>> factor) TW_INLINE_LAMBDA {
    Store(hn::LoadU(Paired<T>(), x + i) * factor, x + i);
  });
}

// Coefficients come highest power first.
template <class V, size_t kCount>
HWY_INLINE V FusedHorner(V x, const float (&coefficients)[kCount]) {
  V sum = Splat<V>(coefficients[0]);
  for (size_t i = 1; i < kCount; ++i) sum = Fma(sum, x, Splat<V>(coefficients[i]));
  return sum;
}

}  // namespace

void FmaFloats(float* x, size_t count, float factor, float addend) {
  FmaEach(x, count, factor, addend);
}
void FmaDoubles(double* x, size_t count, double factor, double addend) {
  FmaEach(x, count, factor, addend);
}
void RadiiFloats(float* u, size_t count) { RadiusEach(u, count); }
void RadiiDoubles(double* u, size_t count) { RadiusEach(u, count); }
void MultiplyFloats(float* x, size_t count, const float* angles, const uint8_t* is_cosine) {
  MultiplyEach(x, count, angles, is_cosine);
}
void MultiplyDoubles(double* x, size_t count, const double* angles, const uint8_t* is_cosine) {
  MultiplyEach(x, count, angles, is_cosine);
}

void SinCosFloats(const float* angles, size_t count, float* sines, float* cosines) {
  for (const bool is_cosine : {false, true}) {
    float* const out = is_cosine ? cosines : sines;
    SinOrCosEach(
        angles, count, [&](size_t) TW_INLINE_LAMBDA { return Splat<Doubles>(is_cosine ? 1 : 0); },
        [&](size_t i, hn::Vec<Paired<float>> value) TW_INLINE_LAMBDA { Store(value, out + i); });
  }
}

void SinCosDoubles(const double* angles, size_t count, double* sines, double* cosines) {
  for (size_t i = 0; i < count; i += kDoubleLanes) {
    const SineAndCosine both = SinCosOf(Load(angles + i));
    Store(both.sine, sines + i);
    Store(both.cosine, cosines + i);
  }
}

// A product with the reciprocal gives the quotient, or one less.
void RemaindersOfWords(uint32_t* x, size_t count, uint32_t divisor) {
  const uint32_t reciprocal = UINT32_MAX / divisor;
  for (size_t i = 0; i < count; i += hn::Lanes(Tag<uint32_t>())) {
    const auto rest = Load(x + i) - MultiplyHigh(Load(x + i), reciprocal) * Constant(divisor);
    Store(hn::Min(rest, rest - Constant(divisor)), x + i);
  }
}

void LogFloats(float* x, size_t count) {
  WeaveDoubles(
      count, [&](size_t i) TW_INLINE_LAMBDA { return Log(LoadWidened<double>(x + i)); },
      [&](size_t i, Doubles log) TW_INLINE_LAMBDA { Store(RoundTo<float>(log), x + i); });
}

// With x = 2^e * m and s = (m - 1) / (m + 1), sums e ln 2 + 2s + 2s^3/3 + ..., and keeps the
// rounding errors of those three terms.
void LogDoubles(double* x, size_t count) {
  const Doubles two_thirds = Splat<Doubles>(2.0 / 3);
  for (size_t i = 0; i < count; i += kDoubleLanes) {
    const auto [e, m] = SplitForLog(Load(x + i));
    const Doubles sum = m + 1.0;
    const Doubles s = (m - 1.0) / sum;
    const Doubles s_error = (Fma(hn::Neg(s), sum, m - 1.0) - s * (m - (sum - 1.0))) / sum;
    const Doubles z = s * s;
    const Doubles cube = z * s;
    const Doubles cube_error = Fma(z, s, hn::Neg(cube)) + Fma(s, s, hn::Neg(z)) * s;
    const Doubles third = cube * two_thirds;
    const Doubles third_error =
        Fma(cube, two_thirds, hn::Neg(third)) + cube * (0x1p-53 / 3) + cube_error * two_thirds;
    const Doubles rest = cube * z *
                         Horner(z, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13, 2.0 / 15,
                                2.0 / 17, 2.0 / 19, 2.0 / 21, 2.0 / 23, 2.0 / 25);

    const Doubles first = e * kLn2Head;
    const Doubles two = first + (s + s);
    const Doubles three = two + third;
    const Doubles lost = ((s + s) - (two - first)) + (third - (three - two));
    const Doubles small = lost + third_error + (s_error + s_error) * (1.0 + z) + e * kLn2Tail;
    Store(three + (rest + small), x + i);
  }
}

void InverseErfFloats(float* values, size_t count) {
  static constexpr float kCentre[] = {2.81022636e-08F,  3.43273939e-07F, -3.5233877e-06F,
                                      -4.39150654e-06F, 0.00021858087F,  -0.00125372503F,
                                      -0.00417768164F,  0.246640727F,    1.50140941F};
  static constexpr float kTails[] = {-0.000200214257F, 0.000100950558F, 0.00134934322F,
                                     -0.00367342844F,  0.00573950773F,  -0.0076224613F,
                                     0.00943887047F,   1.00167406F,     2.83297682F};
  const Paired<float> d;
  const auto log = [&](size_t i) TW_INLINE_LAMBDA {
    const auto x = hn::LoadU(d, values + i);
    return RoundTo<float>(hn::Neg(Log1p(hn::Neg(hn::PromoteTo(Tag<double>(), x * x)))));
  };
  WeaveDoubles(count, log, [&](size_t i, hn::Vec<Paired<float>> w) TW_INLINE_LAMBDA {
    auto ratio = FusedHorner(w - 2.5, kCentre);
    if (!hn::AllTrue(d, w < 5.0)) {
      ratio = hn::IfThenElse(w < 5.0, ratio, FusedHorner(hn::Sqrt(w) - 3.0, kTails));
    }
    Store(ratio * hn::LoadU(d, values + i), values + i);
  });
}

// Giles' change of variable, with Chebyshev interpolants of erfinv(x) / x (mpmath's chebyfit) for
// w in [0, 6.25], and for sqrt(w) in [2.5, 4] and [4, 6.125].
void InverseErfDoubles(double* values, size_t count) {
  for (size_t i = 0; i < count; i += kDoubleLanes) {
    const Doubles x = Load(values + i);
    const Doubles w = hn::Neg(Log((1.0 - x) * (1.0 + x)));
    Doubles ratio = Horner(w - 3.125, 0x1.a755e7c99ae86p+0, 0x1.ebd80d9b13dfap-3,
                           -0x1.8b6c33114ea2fp-8, -0x1.84576948359ddp-11, 0x1.879c2a20aeb2ep-13,
                           -0x1.d1d1f7c9ffa6dp-17, -0x1.6e8a53c7ac2ffp-20, 0x1.c6b4f8868f532p-22,
                           -0x1.f36ceed4416aep-26, -0x1.1a9eb00326b9bp-28, 0x1.20f544d62fff1p-30,
                           -0x1.dc3f457145cd3p-35, -0x1.c8a6afa1550f4p-37, 0x1.7236b79e1d57ep-39,
                           -0x1.6b86f85109f07p-44, -0x1.6877e8ae70f27p-45, 0x1.d5e95ecc5f898p-48,
                           -0x1.6b6b0fc6a580fp-55, -0x1.19ac650194dcap-53, 0x1.1e1f9ee618b29p-56,
                           0x1.669b9213d3cdfp-61, -0x1.9a137911c05cfp-62, 0x1.79a647e43b44ep-66,
                           0x1.e2aa7ddd776b6p-69, -0x1.b2643e45e1856p-72);
    if (!hn::AllTrue(Tag<double>(), w < 6.25)) {
      const Doubles root = hn::Sqrt(w);
      const Doubles tail =
          Horner(root - 3.25, 0x1.8abcc380d5a48p+1, 0x1.0158a6d641d55p+0, 0x1.5ffcfe5b6cd38p-8,
                 -0x1.ebadabba02be5p-9, 0x1.468eeca944c44p-9, -0x1.ba9240d8768c3p-10,
                 0x1.f3cc545d9ca81p-11, -0x1.7448bcc8e9aa7p-12, 0x1.932e8fd4360edp-16,
                 0x1.1e6abbe66ca02p-14, -0x1.8cf463501e9a0p-15, 0x1.a241c6f237f34p-17,
                 0x1.899aa0e374402p-19, -0x1.0b79e820e8497p-18, 0x1.8db69feb41fb6p-20,
                 -0x1.da75906425fdap-26, -0x1.079a074d69940p-22, 0x1.1a9484c4d3628p-23,
                 -0x1.674f1725daa65p-26, -0x1.06f1da245bfd3p-26, 0x1.07e3c2020286fp-27);
      const Doubles far_tail =
          Horner(root - 5.0625, 0x1.3a6f678932e7fp+2, 0x1.02a1c126f26efp+0, -0x1.73d5046abed0fp-13,
                 -0x1.9cacac55843dbp-13, 0x1.260719459bb47p-14, -0x1.2f0bc9b74063ap-16,
                 0x1.142d7900b9514p-18, -0x1.dc536e811c43fp-21, 0x1.a3ebf0ff624abp-23,
                 -0x1.c148de879883ap-25, 0x1.5f8a9db36d895p-26, -0x1.63efde65c63ecp-27,
                 0x1.65ccdf72c0fe8p-28, -0x1.525aee897176bp-29, 0x1.39bd7645269a2p-30,
                 -0x1.93798718451f6p-32, 0x1.71b726c26d2d0p-38, 0x1.b26844c88ab8bp-36);
      ratio = hn::IfThenElse(w < 6.25, ratio, hn::IfThenElse(w < 16.0, tail, far_tail));
    }
    Store(ratio * x, values + i);
  }
}

void RoundToBfloat16(float* x, size_t count) {
  const Tag<uint32_t> d;
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto bits = As<uint32_t>(Load(x + i));
    const auto odd = hn::ShiftRight<16>(bits) & hn::Set(d, 1);
    Store(As<float>((bits + hn::Set(d, 0x7FFF) + odd) & hn::Set(d, 0xFFFF0000)), x + i);
  }
}

void RoundToFloat16(float* x, size_t count) {
  using Floats = Vec<float>;
  const Floats infinity = Splat<Floats>(std::numeric_limits<double>::infinity());
  for (size_t i = 0; i < count; i += hn::Lanes(Tag<float>())) {
    // Adding a power of two whose last place is the float16's makes the adder do the rounding.
    const Floats value = Load(x + i);
    const Floats magnitude = hn::Min(hn::Abs(value), Splat<Floats>(0x1p16));
    const Floats rounder = hn::Max(hn::And(magnitude, infinity), Splat<Floats>(0x1p-14)) * 0x1p13;
    const Floats rounded = (magnitude + rounder) - rounder;
    Store(hn::CopySignToAbs(hn::IfThenElse(rounded < 0x1p16, rounded, infinity), value), x + i);
  }
}

}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(FmaFloats);
HWY_EXPORT(FmaDoubles);
HWY_EXPORT(LogFloats);
HWY_EXPORT(LogDoubles);
HWY_EXPORT(RadiiFloats);
HWY_EXPORT(RadiiDoubles);
HWY_EXPORT(SinCosFloats);
HWY_EXPORT(SinCosDoubles);
HWY_EXPORT(MultiplyFloats);
HWY_EXPORT(MultiplyDoubles);
HWY_EXPORT(RemaindersOfWords);
HWY_EXPORT(InverseErfFloats);
HWY_EXPORT(InverseErfDoubles);
HWY_EXPORT(RoundToBfloat16);
HWY_EXPORT(RoundToFloat16);

void math::FusedMultiplyAdd(float* x, size_t count, float factor, float addend) {
  HWY_DYNAMIC_DISPATCH(FmaFloats)(x, count, factor, addend);
}

void math::FusedMultiplyAdd(double* x, size_t count, double factor, double addend) {
  HWY_DYNAMIC_DISPATCH(FmaDoubles)(x, count, factor, addend);
}

void math::Logs(float* x, size_t count) { HWY_DYNAMIC_DISPATCH(LogFloats)(x, count); }
void math::Logs(double* x, size_t count) { HWY_DYNAMIC_DISPATCH(LogDoubles)(x, count); }
void math::Radii(float* u, size_t count) { HWY_DYNAMIC_DISPATCH(RadiiFloats)(u, count); }
void math::Radii(double* u, size_t count) { HWY_DYNAMIC_DISPATCH(RadiiDoubles)(u, count); }

void math::SinCos(const float* angles, size_t count, float* sines, float* cosines) {
  HWY_DYNAMIC_DISPATCH(SinCosFloats)(angles, count, sines, cosines);
}

void math::SinCos(const double* angles, size_t count, double* sines, double* cosines) {
  HWY_DYNAMIC_DISPATCH(SinCosDoubles)(angles, count, sines, cosines);
}

void math::MultiplyBySinOrCos(float* x, size_t count, const float* angles,
                              const uint8_t* is_cosine) {
  HWY_DYNAMIC_DISPATCH(MultiplyFloats)(x, count, angles, is_cosine);
}

void math::MultiplyBySinOrCos(double* x, size_t count, const double* angles,
                              const uint8_t* is_cosine) {
  HWY_DYNAMIC_DISPATCH(MultiplyDoubles)(x, count, angles, is_cosine);
}

void math::Remainders(uint32_t* x, size_t count, uint32_t divisor) {
  HWY_DYNAMIC_DISPATCH(RemaindersOfWords)(x, count, divisor);
}

void math::InverseErf(float* x, size_t count) { HWY_DYNAMIC_DISPATCH(InverseErfFloats)(x, count); }

void math::InverseErf(double* x, size_t count) {
  HWY_DYNAMIC_DISPATCH(InverseErfDoubles)(x, count);
}

void math::RoundToHalf(float* x, size_t count, DType dtype) {
  if (dtype == DType::kBfloat16) return HWY_DYNAMIC_DISPATCH(RoundToBfloat16)(x, count);
  HWY_DYNAMIC_DISPATCH(RoundToFloat16)(x, count);
}

}  // namespace tensorwell::internal
#endif

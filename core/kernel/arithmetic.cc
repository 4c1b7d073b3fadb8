#include "tensorwell/core/kernel/arithmetic.h"

#include <cmath>
#include <limits>
#include <type_traits>

#include "tensorwell/core/kernel/integer_types.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/kernel/arithmetic.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/kernel/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

template <class V>
HWY_INLINE auto IsFiniteLane(V x) {
  return hn::Abs(x) <= Constant(std::numeric_limits<LaneOf<V>>::max());
}

// `result` where `x` is a number, and elsewhere the usual NaN.
template <class V>
HWY_INLINE V UnlessNan(V x, V result) {
  return hn::IfThenElse(
      x == x, result,
      Constant(std::numeric_limits<LaneOf<V>>::quiet_NaN()));  // NOLINT(misc-redundant-expression)
}

template <class W, class Formula>
HWY_INLINE void CombineBy(W* x, const W* y, size_t mask, size_t count, const Formula& formula) {
  const Tag<W> d;
  const auto greatest = Constant(std::numeric_limits<W>::max());
#pragma GCC unroll 2
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto a = Load(x + i), b = Load(y + (i & mask));
    auto result = formula(a, b);
    if (HWY_UNLIKELY(!hn::AllTrue(d, IsFiniteLane(result)))) {
      const auto ordinary = hn::AndNot(b == hn::Zero(d), hn::And(IsFiniteLane(a), IsFiniteLane(b)));
      const auto overflows = hn::AndNot(IsFiniteLane(result), ordinary);
      result = UnlessNan(result, hn::IfThenElse(overflows, hn::CopySign(greatest, result), result));
    }
    Store(result, x + i);
  }
}

// As NumPy's. fmod is exact, so every C library agrees.
template <class W>
W Modulo(W x, W y) {
  const W rest = std::fmod(x, y);
  if (std::isnan(rest)) return std::numeric_limits<W>::quiet_NaN();
  return rest == 0 ? std::copysign(W{0}, y) : (rest < 0) != (y < 0) ? rest + y : rest;
}

template <class W>
void CombineModulo(W* x, const W* y, size_t mask, size_t count) {
  const Tag<double> d;
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    if constexpr (sizeof(W) == 4) {
      // With a quotient this small, float64 finds the remainder exactly.
      const auto a = LoadWidened<double>(x + i), b = LoadWidened<double>(y + (i & mask));
      const auto quotient = hn::Floor(a / b);
      if (HWY_LIKELY(hn::AllTrue(d, hn::And(hn::Abs(quotient) < 0x1p24, IsFiniteLane(b))))) {
        const hn::Rebind<float, Tag<double>> half;
        hn::StoreU(hn::DemoteTo(half, hn::CopySign(a - quotient * b, b)), half, x + i);
        continue;
      }
    }
    for (size_t j = i; j < i + hn::Lanes(d); ++j) x[j] = Modulo(x[j], y[j & mask]);
  }
}

template <class W>
void CombineIn(Operation operation, W* x, const W* given, bool each, size_t count) {
  using V = Vec<W>;
  HWY_ALIGN W repeated[hn::MaxLanes(Tag<W>())];
  Store(Constant(*given), repeated);
  const W* y = each ? given : repeated;
  const size_t mask = each ? SIZE_MAX : 0;
  const auto by = [&](const auto& formula)
                      TW_INLINE_LAMBDA { CombineBy(x, y, mask, count, formula); };
  switch (operation) {
    case Operation::kAdd:
      return by([](V a, V b) TW_INLINE_LAMBDA { return a + b; });
    case Operation::kMultiply:
      return by([](V a, V b) TW_INLINE_LAMBDA { return a * b; });
    case Operation::kDivide:
      return by([](V a, V b) TW_INLINE_LAMBDA { return a / b; });
    case Operation::kModulo:
      return CombineModulo(x, y, mask, count);
    case Operation::kAtLeast:
      return by([](V a, V b)
                    TW_INLINE_LAMBDA { return UnlessNan(b, hn::IfThenElse(a < b, b, a)); });
    case Operation::kAtMost:
      return by([](V a, V b)
                    TW_INLINE_LAMBDA { return UnlessNan(b, hn::IfThenElse(b < a, b, a)); });
    case Operation::kAbs:
      return by([](V a, V /*b*/) TW_INLINE_LAMBDA { return hn::Abs(a); });
    case Operation::kWholeDivide:
      return by([](V a, V b) TW_INLINE_LAMBDA { return hn::Floor(a / b); });
    case Operation::kWholeModulo:
      return by([](V a, V b) TW_INLINE_LAMBDA { return a - hn::Floor(a / b) * b; });
  }
}

void CombineSingles(Operation operation, float* x, const float* y, bool each, size_t count) {
  CombineIn(operation, x, y, each, count);
}

void CombineDoubles(Operation operation, double* x, const double* y, bool each, size_t count) {
  CombineIn(operation, x, y, each, count);
}

void ApplyFunction(Function function, double* values, size_t count) {
  using V = Vec<double>;
  const V zero = Constant(0.0), infinity = Constant(kInfinity);
  const auto by = [&](const auto& formula) TW_INLINE_LAMBDA {
    for (size_t i = 0; i < count; i += hn::Lanes(Tag<double>()))
      Store(UnlessNan(Load(values + i), formula(Load(values + i))), values + i);
  };
  switch (function) {
    case Function::kExp:
      return by([&](V x) TW_INLINE_LAMBDA {
        return hn::IfThenElse(x == infinity, x, hn::Min(Exp(x), Constant(kGreatestDouble)));
      });
    case Function::kLog:
      return by([&](V x) TW_INLINE_LAMBDA {
        const V outside = hn::IfThenElse(x == zero, zero - infinity,
                                         Constant(std::numeric_limits<double>::quiet_NaN()));
        return hn::IfThenElse(zero < x, hn::IfThenElse(x == infinity, x, LogOfAny(x)), outside);
      });
    case Function::kSigmoid:
      return by([&](V x) TW_INLINE_LAMBDA {
        const V small = Exp(zero - hn::Abs(x));
        return hn::IfThenElse(x < zero, small, Constant(1.0)) / (1.0 + small);
      });
    case Function::kSoftplus:
      return by([&](V x) TW_INLINE_LAMBDA {
        return hn::IfThenElseZero(zero < x, x) + Log1p(Exp(zero - hn::Abs(x)));
      });
  }
}

template <class T, bool kScales>
HWY_NOINLINE void ApplyLineTo(const IntegerLine& line, T* x, size_t count) {
  using Bits = std::common_type_t<std::make_unsigned_t<T>, unsigned>;
  const auto factor = static_cast<Bits>(kScales ? line.factor : 1),
             addend = static_cast<Bits>(line.addend);
  const auto low = static_cast<T>(line.low), high = static_cast<T>(line.high);
  const auto below = static_cast<T>(line.below), above = static_cast<T>(line.above);
  for (size_t i = 0; i < count; ++i) {
    const auto inside = static_cast<T>(static_cast<Bits>(x[i]) * factor + addend);
    const T unless_above = x[i] < low ? below : inside;
    x[i] = x[i] > high ? above : unless_above;
  }
}

void ApplyLine(const IntegerLine& line, DType dtype, std::byte* x, size_t count) {
  WithInteger(dtype, [&]<class T>(T) {
    (line.factor == 1 ? ApplyLineTo<T, false> : ApplyLineTo<T, true>)(line, reinterpret_cast<T*>(x),
                                                                      count);
  });
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(CombineSingles);
HWY_EXPORT(CombineDoubles);
HWY_EXPORT(ApplyFunction);
HWY_EXPORT(ApplyLine);

void Combine(Operation operation, float* x, const float* y, bool each, size_t count) {
  HWY_DYNAMIC_DISPATCH(CombineSingles)(operation, x, y, each, count);
}

void Combine(Operation operation, double* x, const double* y, bool each, size_t count) {
  HWY_DYNAMIC_DISPATCH(CombineDoubles)(operation, x, y, each, count);
}

void Apply(Function function, double* x, size_t count) {
  HWY_DYNAMIC_DISPATCH(ApplyFunction)(function, x, count);
}

void Apply(const IntegerLine& line, DType dtype, std::byte* x, size_t count) {
  HWY_DYNAMIC_DISPATCH(ApplyLine)(line, dtype, x, count);
}

}  // namespace tensorwell::internal
#endif

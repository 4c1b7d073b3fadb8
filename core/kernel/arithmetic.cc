#include "tensorwell/core/kernel/arithmetic.h"

#include <algorithm>
#include <bit>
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
  return hn::IfThenElse(hn::IsNaN(x), Constant(std::numeric_limits<LaneOf<V>>::quiet_NaN()),
                        result);
}

// Replaces x by `formula(x, y)`. Several vectors share one test for results that need mending.
template <class W, class Formula>
HWY_INLINE void CombineBy(W* x, const W* y, size_t mask, size_t count, const Formula& formula) {
  using V = Vec<W>;
  const Tag<W> d;
  constexpr size_t kLanes = hn::MaxLanes(Tag<W>());
  constexpr size_t kTogether = kLanes <= 8 ? 4 : 2;
  for (size_t i = 0; i < count; i += kTogether * kLanes) {
    const auto at = [&](size_t j) TW_INLINE_LAMBDA {
      return formula(Load(x + i + j * kLanes), Load(y + (i & mask) + j * kLanes));
    };
    const V first = at(0), second = at(1), third = at(kTogether - 2), fourth = at(kTogether - 1);
    // The sum is finite only if they all are.
    if (HWY_LIKELY(hn::AllTrue(d, IsFiniteLane((first + second) + (third + fourth))))) {
      Store(first, x + i);
      Store(second, x + i + kLanes);
      Store(third, x + i + (kTogether - 2) * kLanes);
      Store(fourth, x + i + (kTogether - 1) * kLanes);
      continue;
    }
#pragma GCC unroll 1
    for (size_t j = 0; j < kTogether; ++j) {
      const V a = Load(x + i + j * kLanes), b = Load(y + (i & mask) + j * kLanes), result = at(j);
      const auto ordinary = hn::AndNot(b == hn::Zero(d), hn::And(IsFiniteLane(a), IsFiniteLane(b)));
      const V saturated = hn::CopySign(Constant(std::numeric_limits<W>::max()), result);
      Store(UnlessNan(result, hn::IfThenElse(hn::AndNot(IsFiniteLane(result), ordinary), saturated,
                                             result)),
            x + i + j * kLanes);
    }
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
    } else {
      // So it does for float64, from two halves of the divisor whose products are exact.
      const auto a = Load(x + i), b = Load(y + (i & mask)), divisor = hn::Abs(b);
      const auto quotient = hn::Floor(hn::Abs(a) / divisor);
      const auto head = As<double>(hn::ShiftLeft<27>(hn::ShiftRight<27>(As<uint64_t>(divisor))));
      const auto rest = (hn::Abs(a) - quotient * head) - quotient * (divisor - head);
      // A quotient that was rounded up to a whole number leaves less than nothing.
      if (HWY_LIKELY(hn::AllTrue(
              d, hn::And(hn::And(quotient < 0x1p20, hn::Zero(d) <= rest), IsFiniteLane(b + b))))) {
        const auto wraps = hn::And(hn::Zero(d) < rest, hn::Xor(a < 0.0, b < 0.0));
        Store(hn::CopySign(hn::IfThenElse(wraps, divisor - rest, rest), b), x + i);
        continue;
      }
    }
    for (size_t j = i; j < i + hn::Lanes(d); ++j) x[j] = Modulo(x[j], y[j & mask]);
  }
}

template <class W>
void CombineIn(Operation operation, W* x, const W* given, bool each, size_t count) {
  using V = Vec<W>;
  HWY_ALIGN W repeated[32];
  std::fill_n(repeated, 32, *given);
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
    case Operation::kBetween:
      return by([top = given[1]](V a, V low) TW_INLINE_LAMBDA {
        const V high = Constant(top);
        const V raised = hn::IfThenElse(a < low, low, a);
        return hn::IfThenElse(high < raised, high, raised);
      });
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

template <class W>
void ApplyIn(Function function, W* values, size_t count) {
  using V = Vec<W>;
  using Limits = std::numeric_limits<W>;
  const V zero = Splat<V>(0), infinity = Constant(Limits::infinity());
  const auto by = [&](const auto& formula) TW_INLINE_LAMBDA {
    constexpr size_t kLanes = hn::MaxLanes(Tag<W>());
    for (size_t i = 0; i < count; i += 2 * kLanes) {
      const V a = Load(values + i), b = Load(values + i + kLanes);
      const V first = UnlessNan(a, formula(a)), second = UnlessNan(b, formula(b));
      Store(first, values + i);
      Store(second, values + i + kLanes);
    }
  };
  switch (function) {
    case Function::kExp:
      return by([&](V x) TW_INLINE_LAMBDA {
        return hn::IfThenElse(x == infinity, x, hn::Min(Exp(x), Constant(Limits::max())));
      });
    case Function::kLog:
      return by([&](V x) TW_INLINE_LAMBDA {
        if (HWY_LIKELY(hn::AllTrue(Tag<W>(), hn::And(Constant(Limits::min()) <= x, x < infinity))))
          return Log(x);
        const V outside = hn::IfThenElse(x == zero, zero - infinity, Constant(Limits::quiet_NaN()));
        return hn::IfThenElse(zero < x, hn::IfThenElse(x == infinity, x, LogOfAny(x)), outside);
      });
    case Function::kSigmoid:
      return by([&](V x) TW_INLINE_LAMBDA {
        const V small = Exp(zero - hn::Abs(x));
        return hn::IfThenElse(x < zero, small, Splat<V>(1)) / (1.0 + small);
      });
    case Function::kSoftplus:
      return by([&](V x) TW_INLINE_LAMBDA {
        return hn::IfThenElseZero(zero < x, x) + Log1p(Exp(zero - hn::Abs(x)));
      });
  }
}

void ApplyToSingles(Function function, float* x, size_t count) { ApplyIn(function, x, count); }
void ApplyToDoubles(Function function, double* x, size_t count) { ApplyIn(function, x, count); }

// For T of 32 or 64 bits. Below 2^31, a quotient is the high part of a product. Turning over the
// bits of a negative number before and after makes it round down.
template <class T>
bool DivideIn(T* x, size_t count, bool is_signed, uint32_t divisor, bool remainder) {
  const Tag<T> d;
  const auto signs = [&](Vec<T> value) TW_INLINE_LAMBDA {
    return is_signed ? As<T>(hn::BroadcastSignBit(As<std::make_signed_t<T>>(value))) : hn::Zero(d);
  };
  auto bits = hn::Zero(d);
  for (size_t i = 0; (sizeof(T) == 8 || !is_signed) && i < count; i += hn::Lanes(d))
    bits = bits | (Load(x + i) ^ signs(Load(x + i)));
  if (!hn::AllTrue(d, hn::ShiftRight<31>(bits) == hn::Zero(d))) return false;
  const int shift = static_cast<int>(std::bit_width(divisor - 1)) + 31;
  const auto factor = static_cast<uint32_t>(((uint64_t{1} << shift) + divisor - 1) / divisor);
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    const Vec<T> sign = signs(Load(x + i)), magnitude = Load(x + i) ^ sign;
    Vec<T> quotient = hn::Zero(d), multiple = hn::Zero(d);
    if constexpr (sizeof(T) == 4) {
      quotient = hn::ShiftRightSame(MultiplyHigh(magnitude, factor), shift - 32);
      multiple = quotient * Constant(divisor);
    } else {
      quotient = hn::ShiftRightSame(MultiplyLowHalves(magnitude, Constant<T>(factor)), shift);
      multiple = MultiplyLowHalves(quotient, Constant<T>(divisor));
    }
    Store(remainder ? ((magnitude - multiple) ^ sign) + (sign & Constant<T>(divisor))
                    : quotient ^ sign,
          x + i);
  }
  return true;
}

bool DivideIntegers(DType dtype, std::byte* x, size_t count, uint32_t divisor, bool remainder) {
  if (dtype.size() == 4)
    return DivideIn(reinterpret_cast<uint32_t*>(x), count, dtype.is_signed_integer(), divisor,
                    remainder);
  return dtype.size() == 8 && DivideIn(reinterpret_cast<uint64_t*>(x), count,
                                       dtype.is_signed_integer(), divisor, remainder);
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
HWY_EXPORT(ApplyToSingles);
HWY_EXPORT(ApplyToDoubles);
HWY_EXPORT(DivideIntegers);
HWY_EXPORT(ApplyLine);

void Combine(Operation operation, float* x, const float* y, bool each, size_t count) {
  HWY_DYNAMIC_DISPATCH(CombineSingles)(operation, x, y, each, count);
}

void Combine(Operation operation, double* x, const double* y, bool each, size_t count) {
  HWY_DYNAMIC_DISPATCH(CombineDoubles)(operation, x, y, each, count);
}

void Apply(Function function, float* x, size_t count) {
  HWY_DYNAMIC_DISPATCH(ApplyToSingles)(function, x, count);
}

void Apply(Function function, double* x, size_t count) {
  HWY_DYNAMIC_DISPATCH(ApplyToDoubles)(function, x, count);
}

bool DivideIfSmall(DType dtype, std::byte* x, size_t count, uint32_t divisor, bool remainder) {
  return HWY_DYNAMIC_DISPATCH(DivideIntegers)(dtype, x, count, divisor, remainder);
}

void Apply(const IntegerLine& line, DType dtype, std::byte* x, size_t count) {
  HWY_DYNAMIC_DISPATCH(ApplyLine)(line, dtype, x, count);
}

}  // namespace tensorwell::internal
#endif

#pragma once

#include <cstdint>
#include <type_traits>

#include "tensorwell/core/base/exact.h"
#include "tensorwell/core/dtypes/types.h"

// A vector of one lane. The formulas in this folder's -inl.h files are written with these names,
// which kernel/simd-inl.h gives to Highway's vectors too.
namespace tensorwell::internal::element {

template <class T>
struct Vec {
  using Lane = T;
  T value;
};

template <class V>
using LaneOf = typename V::Lane;

// Rounds `value` to the lane type, which is a float.
template <class V>
TW_FORMULA V Splat(double value) {
  if constexpr (std::is_same_v<V, Vec<float>>) {
    return {exact::ToSingle(value)};
  } else {
    return {value};
  }
}

template <class T>
TW_FORMULA Vec<T> Constant(T value) {
  return {value};
}

template <class T>
TW_FORMULA T GetLane(Vec<T> x) {
  return x.value;
}

template <class T, class From>
TW_FORMULA Vec<T> As(Vec<From> x) {
  return {BitCast<T>(x.value)};
}

TW_FORMULA Vec<float> ToFloat(Vec<int32_t> x) { return {static_cast<float>(x.value)}; }

template <class T>
TW_FORMULA UnsignedOfSize<sizeof(T)> BitsOf(Vec<T> x) {
  return BitCast<UnsignedOfSize<sizeof(T)>>(x.value);
}

// Integers wrap.
#define TW_ARITHMETIC(op, Exact)                      \
  template <class T>                                  \
  TW_FORMULA Vec<T> operator op(Vec<T> a, Vec<T> b) { \
    if constexpr (std::is_floating_point_v<T>) {      \
      return {exact::Exact(a.value, b.value)};        \
    } else {                                          \
      return {BitCast<T>(BitsOf(a) op BitsOf(b))};    \
    }                                                 \
  }
TW_ARITHMETIC(+, Add)
TW_ARITHMETIC(-, Subtract)
TW_ARITHMETIC(*, Multiply)
TW_ARITHMETIC(/, Divide)
#undef TW_ARITHMETIC

#define TW_BITWISE(op)                                \
  template <class T>                                  \
  TW_FORMULA Vec<T> operator op(Vec<T> a, Vec<T> b) { \
    return {BitCast<T>(BitsOf(a) op BitsOf(b))};      \
  }
TW_BITWISE(&)
TW_BITWISE(|)
TW_BITWISE(^)
#undef TW_BITWISE

template <class T>
TW_FORMULA bool operator<(Vec<T> a, Vec<T> b) {
  if constexpr (std::is_floating_point_v<T>) {
    return exact::Less(a.value, b.value);
  } else {
    return a.value < b.value;
  }
}

TW_FORMULA bool operator==(Vec<uint32_t> a, Vec<uint32_t> b) { return a.value == b.value; }

template <int kBits, class T>
TW_FORMULA Vec<T> ShiftLeft(Vec<T> x) {
  return {x.value << kBits};
}

template <int kBits, class T>
TW_FORMULA Vec<T> ShiftRight(Vec<T> x) {
  return {x.value >> kBits};
}

template <class T>
TW_FORMULA Vec<T> OrAnd(Vec<T> a, Vec<T> b, Vec<T> c) {
  return a | (b & c);
}

template <class T>
TW_FORMULA Vec<T> Abs(Vec<T> x) {
  return {BitCast<T>(BitsOf(x) << 1 >> 1)};
}

template <class T>
TW_FORMULA Vec<T> Sqrt(Vec<T> x) {
  return {exact::Sqrt(x.value)};
}

template <class T>
TW_FORMULA Vec<T> IfThenElse(bool condition, Vec<T> yes, Vec<T> no) {
  return {condition ? yes.value : no.value};
}

template <class T>
TW_FORMULA Vec<T> IfThenZeroElse(bool condition, Vec<T> no) {
  return {condition ? T{0} : no.value};
}

template <class T>
TW_FORMULA Vec<T> Min(Vec<T> a, Vec<T> b) {
  return IfThenElse(b < a, b, a);
}

template <class T>
TW_FORMULA Vec<T> Max(Vec<T> a, Vec<T> b) {
  return IfThenElse(a < b, b, a);
}

// Whether a comparison of two V holds in any lane.
template <class V>
TW_FORMULA bool InAnyLane(bool condition) {
  return condition;
}

}  // namespace tensorwell::internal::element

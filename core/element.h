#pragma once

// Any one element of a tensor, on the spot. This header needs no library, and only C++20's standard
// headers. It compiles as C++ and as CUDA device code.
//
//   const tensorwell::Elements x{.seed = 42};
//   float v = x.Normal<float>(i);  // Scalar i of "float32[...] normal seed=42".
//
// The bytes do not depend on optimisation, on the target CPU, or on flags that fuse operations. A
// CPU must round to nearest and keep subnormals, as it does unless a program changes that.

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) || \
    defined(__RECIPROCAL_MATH__) || defined(__NO_SIGNED_ZEROS__) || __FLT_EVAL_METHOD__ == 2
#error "tensorwell/core/element.h needs IEEE arithmetic: compile this file with -fno-fast-math"
#endif

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <type_traits>

#include "tensorwell/core/element/encoding.h"
#include "tensorwell/core/element/laws.h"

// CUDA's narrow floats, which need not be included.
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;

namespace tensorwell {

// A scalar of a dtype that C++ has no type for, as in Encoded<DTypeIds::kBfloat16>. One of fewer
// than 8 bits has the low ones.
template <DTypeIds::Id kId>
struct Encoded {
  internal::element::CodeOf<kId> bits;
};

// The dtype whose bits a T holds. Specialise it for a type of your own.
template <class T>
inline constexpr DTypeIds::Id kElementDType = internal::FindId<T>();
template <DTypeIds::Id kId>
inline constexpr DTypeIds::Id kElementDType<Encoded<kId>> = kId;
template <>
inline constexpr DTypeIds::Id kElementDType<__half> = DTypeIds::kFloat16;
template <>
inline constexpr DTypeIds::Id kElementDType<__nv_bfloat16> = DTypeIds::kBfloat16;
template <>
inline constexpr DTypeIds::Id kElementDType<__nv_fp8_e4m3> = DTypeIds::kFloat8E4M3Fn;
template <>
inline constexpr DTypeIds::Id kElementDType<__nv_fp8_e5m2> = DTypeIds::kFloat8E5M2;

// The tensors of one seed, stream and counter offset, with the engine philox4x32.
//
// `i` counts scalars in row-major order, so a complex or packed element has 2 * i and 2 * i + 1.
// Parameters that leave nothing to draw print their fault, and end the program or the kernel.
struct Elements {
  uint64_t seed = 0;
  uint64_t stream = 0;
  uint64_t offset = 0;

  // The type of a bound of `uniform`.
  template <class T>
  using Bound = std::conditional_t<
      internal::kIsFloat<kElementDType<T>>, double,
      std::conditional_t<kElementDType<T> == DTypeIds::kUint64, uint64_t, int64_t>>;

  TW_PORTABLE uint32_t Word(uint64_t i, uint64_t plane = 0) const {
    return words().Read(plane, i / 4)[static_cast<int>(i % 4)];
  }

  template <class T>
  TW_PORTABLE T Bits(uint64_t i) const {
    constexpr int kPerBlock = 16 / sizeof(T);
    return Finish<T>(internal::element::ScalarOfBlock<sizeof(T)>(words().Read(0, i / kPerBlock),
                                                                 static_cast<int>(i % kPerBlock)));
  }

  // A float in [0, 1), or any value of an integer.
  template <class T>
  TW_PORTABLE T Uniform(uint64_t i) const {
    constexpr auto kId = kElementDType<T>;
    if constexpr (internal::kIsFloat<kId>) {
      return Uniform<T>(i, 0, 1);
    } else {
      return Integer<T>(i, kLeast<T>, internal::kMaskOf<kId> + 1);
    }
  }

  // In [low, high).
  template <class T>
  TW_PORTABLE T Uniform(uint64_t i, Bound<T> low, Bound<T> high) const {
    constexpr auto kId = kElementDType<T>;
    if constexpr (internal::kIsFloat<kId>) {
      const auto bounds = internal::HalfOpenBounds(Format<T>(), low, high);
      Require(Fits<T>(low) && Fits<T>(high) && !bounds.empty(),
              "Uniform needs finite bounds, and a value of the dtype in [low, high)");
      return Make<T>(i, internal::element::UniformLaw<Working<T>>(low, high, bounds));
    } else {
      const auto from = static_cast<uint64_t>(low);
      const auto end = static_cast<uint64_t>(high);
      Require(low < high && from - kLeast<T> <= internal::kMaskOf<kId> &&
                  end - 1 - kLeast<T> <= internal::kMaskOf<kId>,
              "Uniform needs low < high, and a dtype that holds all of [low, high)");
      return Integer<T>(i, from, end - from);
    }
  }

  template <class T = bool>
  TW_PORTABLE T Bernoulli(uint64_t i, double p = 0.5) const {
    Require(p >= 0 && p <= 1, "Bernoulli needs p from 0 to 1");
    return Make<T>(
        i, internal::element::BernoulliLaw{internal::BernoulliThreshold(p),
                                           internal::element::EncodeOne<kElementDType<T>>()});
  }

  // This and TruncatedNormal round to an integer T.
  template <class T>
  TW_PORTABLE T Normal(uint64_t i, double mean = 0, double stddev = 1) const {
    RequireMoments<T>(mean, stddev);
    const auto bounds = internal::FiniteBounds(Format<T>());
    return Make<T>(i, internal::element::NormalLaw<Working<T>>(mean, stddev, bounds));
  }

  // Within 2 stddev of the mean.
  template <class T>
  TW_PORTABLE T TruncatedNormal(uint64_t i, double mean = 0, double stddev = 1) const {
    return TruncatedNormal<T>(i, mean, stddev, internal::DefaultBound(mean, stddev, -1),
                              internal::DefaultBound(mean, stddev, 1));
  }

  // In [low, high], which may be infinite.
  template <class T>
  TW_PORTABLE T TruncatedNormal(uint64_t i, double mean, double stddev, double low,
                                double high) const {
    RequireMoments<T>(mean, stddev);
    const auto bounds = internal::element::BoundsWithin(
        Format<T>(), internal::kIsInteger<kElementDType<T>>, low, high);
    Require(!bounds.empty() && (stddev > 0 || (low <= mean && mean <= high)),
            "TruncatedNormal needs a value of the dtype in [low, high], that it can reach");
    return internal::element::WithTruncatedLaw<Working<T>>(
        mean, stddev, low, high, bounds, [&](const auto& law) { return Make<T>(i, law); });
  }

 private:
  template <class T>
  using Working = internal::element::WorkingType<kElementDType<T>>;

  // An integer's least value, modulo 2^64.
  template <class T>
  static constexpr uint64_t kLeast =
      internal::kIsSigned<kElementDType<T>> ? ~(internal::kMaskOf<kElementDType<T>> >> 1) : 0;

  // A copy, since device code cannot refer to the host's constant.
  template <class T>
  static TW_PORTABLE internal::FloatFormat Format() {
    constexpr auto kFormat = internal::element::kClampFormat<kElementDType<T>>;
    return kFormat;
  }

  static TW_PORTABLE void Require(bool condition, const char* requirement) {
    if (condition) return;
#if defined(__CUDA_ARCH__)
    printf("tensorwell::Elements: %s\n", requirement);
    __trap();
#else
    std::fprintf(stderr, "tensorwell::Elements: %s\n", requirement);
    std::abort();
#endif
  }

  template <class T>
  static TW_PORTABLE bool Fits(double parameter) {
    return internal::IsFinite(sizeof(Working<T>) == 4 ? internal::RoundParameter(parameter)
                                                      : parameter);
  }

  template <class T>
  static TW_PORTABLE void RequireMoments(double mean, double stddev) {
    static_assert(kElementDType<T> != DTypeIds::kBool, "bool takes only Bernoulli");
    Require(Fits<T>(mean) && Fits<T>(stddev) && stddev >= 0,
            "a normal needs a finite mean, and a finite stddev of 0 or more");
  }

  TW_PORTABLE internal::element::Words words() const { return {seed, stream, offset}; }

  template <class T, class Value>
  static TW_PORTABLE T Finish(Value value) {
    constexpr auto kId = kElementDType<T>;
    static_assert(internal::kIsFloat<kId> || internal::kIsInteger<kId> || kId == DTypeIds::kBool,
                  "make the scalars of a complex or packed element one by one");
    return internal::BitCast<T>(internal::element::Encode<kId>(value));
  }

  template <class T, class Law>
  TW_PORTABLE T Make(uint64_t i, const Law& law) const {
    typename Law::Value value[1] = {};
    internal::element::Sample(law, words(), i, value);
    return Finish<T>(value[0]);
  }

  template <class T>
  TW_PORTABLE T Integer(uint64_t i, uint64_t low, uint64_t width) const {
    static_assert(kElementDType<T> != DTypeIds::kBool, "bool takes only Bernoulli");
    return internal::element::WithIntegerLaw(low, width,
                                             [&](const auto& law) { return Make<T>(i, law); });
  }
};

}  // namespace tensorwell

#pragma once

#include <cmath>
#include <cstring>

// TW_PORTABLE marks a function for both CPUs and CUDA devices. Such code calls none of the standard
// library's templates, which nvcc allows only under a flag. TW_FORMULA is always inlined too.
#if defined(__CUDACC__)
#define TW_PORTABLE __host__ __device__ __forceinline__
#define TW_FORMULA TW_PORTABLE
#else
#define TW_PORTABLE inline
#define TW_FORMULA inline __attribute__((always_inline))
#endif

// For a loop over an array, which a device keeps in registers only if every index is a constant.
#if defined(__CUDA_ARCH__)
#define TW_UNROLL _Pragma("unroll")
#define TW_NO_UNROLL _Pragma("unroll 1")
#else
#define TW_UNROLL
#define TW_NO_UNROLL
#endif

namespace tensorwell::internal {

template <class To, class From>
TW_FORMULA To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

// IEEE operations on float and double that are each rounded by itself, whatever the compiler's
// flags say about fusing them. A CPU must be in its default floating-point environment.
namespace exact {

#if defined(__CUDA_ARCH__)

// ptxas never fuses an instruction that names its rounding. CUDA's __fadd_rn and the like would
// still obey -ftz.
#define TW_EXACT(Name, instruction)                                    \
  TW_FORMULA float Name(float a, float b) {                            \
    asm(instruction ".rn.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b)); \
    return a;                                                          \
  }                                                                    \
  TW_FORMULA double Name(double a, double b) {                         \
    asm(instruction ".rn.f64 %0, %1, %2;" : "=d"(a) : "d"(a), "d"(b)); \
    return a;                                                          \
  }
TW_EXACT(Add, "add")
TW_EXACT(Subtract, "sub")
TW_EXACT(Multiply, "mul")
TW_EXACT(Divide, "div")
#undef TW_EXACT

TW_FORMULA float Sqrt(float x) {
  asm("sqrt.rn.f32 %0, %1;" : "=f"(x) : "f"(x));
  return x;
}
TW_FORMULA double Sqrt(double x) {
  asm("sqrt.rn.f64 %0, %1;" : "=d"(x) : "d"(x));
  return x;
}

TW_FORMULA bool Less(float a, float b) {
  unsigned less;
  asm("set.lt.u32.f32 %0, %1, %2;" : "=r"(less) : "f"(a), "f"(b));
  return less != 0;
}
TW_FORMULA bool Less(double a, double b) { return a < b; }

TW_FORMULA float ToSingle(double x) {
  float single;
  asm("cvt.rn.f32.f64 %0, %1;" : "=f"(single) : "d"(x));
  return single;
}
TW_FORMULA double ToDouble(float x) {
  double wide;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(x));
  return wide;
}

#else

// The compiler no longer knows where x came from, and so has nothing to fuse. It costs no
// instruction. Operands of a sum are hidden too, since one may be the caller's own product.
template <class T>
TW_FORMULA T Hide(T x) {
#if defined(__x86_64__)
  __asm__("" : "+x"(x));
#elif defined(__aarch64__)
  __asm__("" : "+w"(x));
#else
  __asm__("" : "+m"(x));
#endif
  return x;
}

template <class T>
TW_FORMULA T Add(T a, T b) {
  return Hide(a) + Hide(b);
}
template <class T>
TW_FORMULA T Subtract(T a, T b) {
  return Hide(a) - Hide(b);
}
template <class T>
TW_FORMULA T Multiply(T a, T b) {
  return Hide(a * b);
}
template <class T>
TW_FORMULA T Divide(T a, T b) {
  return Hide(a / b);
}
template <class T>
TW_FORMULA T Sqrt(T x) {
  return std::sqrt(x);
}
template <class T>
TW_FORMULA bool Less(T a, T b) {
  return a < b;
}

TW_FORMULA float ToSingle(double x) { return static_cast<float>(x); }
TW_FORMULA double ToDouble(float x) { return x; }

#endif

TW_FORMULA double ToDouble(double x) { return x; }

}  // namespace exact
}  // namespace tensorwell::internal

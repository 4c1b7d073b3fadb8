// Parts of output.h, for kernels that fold them into their own loop.

#if defined(TENSORWELL_CORE_KERNEL_OUTPUT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORWELL_CORE_KERNEL_OUTPUT_INL_H_
#undef TENSORWELL_CORE_KERNEL_OUTPUT_INL_H_
#else
#define TENSORWELL_CORE_KERNEL_OUTPUT_INL_H_
#endif

#include "tensorwell/core/kernel/output.h"
#include "tensorwell/core/kernel/simd-inl.h"
#include "tensorwell/core/kernel/source.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {

#include "tensorwell/core/element/narrowing-inl.h"

// Stores the low bytes of each lane as elements i, i + 1, ... of `out`.
template <class To, class V>
HWY_INLINE void StoreLowBytes(V value, std::byte* out, size_t i) {
  if constexpr (sizeof(To) == sizeof(hn::TFromV<V>)) {
    Store(value, reinterpret_cast<To*>(out) + i);
  } else {
    const hn::Rebind<To, hn::DFromV<V>> narrow;
    hn::StoreU(hn::TruncateTo(narrow, value), narrow, reinterpret_cast<To*>(out) + i);
  }
}

// Calls `make(values)` to fill an array of the working type W with clamped values. That array is
// `out` itself, unless the values still need narrowing.
template <class W, class Make>
HWY_INLINE void WriteClamped(size_t count, DType dtype, std::byte* out, const Make& make) {
  if constexpr (sizeof(W) == sizeof(double)) {
    make(reinterpret_cast<W*>(out));
  } else {
    HWY_ALIGN W staging[kTileScalars];
    const bool narrow = dtype != DType::kFloat32;
    make(narrow ? staging : reinterpret_cast<W*>(out));
    if (narrow) NarrowFloats(staging, count, dtype, out);
  }
}

}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

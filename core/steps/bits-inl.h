// For steps that work on scalars' bits, whatever their size.

#if defined(TENSORWELL_CORE_STEPS_BITS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORWELL_CORE_STEPS_BITS_INL_H_
#undef TENSORWELL_CORE_STEPS_BITS_INL_H_
#else
#define TENSORWELL_CORE_STEPS_BITS_INL_H_
#endif

#include <algorithm>

#include "tensorwell/core/distributions/draws-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {

// A lane that holds a scalar of type T, or a word.
template <class T>
using LaneFor = hwy::UnsignedFromSize<std::max(sizeof(T), sizeof(uint32_t))>;

template <class T>
HWY_INLINE Vec<LaneFor<T>> SplatBits(uint64_t bits) {
  return hn::Set(Tag<LaneFor<T>>(), static_cast<LaneFor<T>>(bits));
}

// Replaces the tile's scalars i, i + 1, ... by `change(their bits, i)`.
template <class T, class Change>
HWY_INLINE void ChangeBits(const Tile& tile, std::byte* scalars, const Change& change) {
  const size_t count = PaddedScalars(tile);
  for (size_t i = 0; i < count; i += kLanesOf<LaneFor<T>>) {
    StoreLowBytes<T>(change(LoadWidened<LaneFor<T>>(reinterpret_cast<const T*>(scalars) + i), i),
                     scalars, i);
  }
}

}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

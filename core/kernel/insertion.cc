#include "tensorwell/core/kernel/insertion.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/kernel/insertion.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/kernel/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

void InsertAll(const int32_t* rows, size_t length, size_t wanted, int32_t* places) {
  using V = Vec<int32_t>;
  const Tag<int32_t> d;
  const V starts = hn::Iota(d, 0) * Constant(static_cast<int32_t>(length));
  HWY_ALIGN int32_t best[kMostInserted * kRowsTogether];
  for (size_t column = 0; column < length; ++column) {
    const size_t held = std::min(column, wanted);
    const V own_place = Constant(static_cast<int32_t>(column));
    for (size_t row = 0; row < kRowsTogether; row += hn::Lanes(d)) {
      // The new key goes before the first that is less, and each from there on moves down.
      const V own = hn::GatherIndex(d, rows + row * length + column, starts);
      V key = own, place = own_place;
      for (size_t i = row; i < held * kRowsTogether; i += kRowsTogether) {
        const V old_key = Load(best + i), old_place = Load(places + i);
        const auto moves = old_key < own;
        Store(hn::Max(key, old_key), best + i);
        Store(hn::IfThenElse(moves, place, old_place), places + i);
        key = hn::Min(own, old_key);
        place = hn::IfThenElse(moves, old_place, own_place);
      }
      if (held == wanted) continue;
      Store(key, best + held * kRowsTogether + row);
      Store(place, places + held * kRowsTogether + row);
    }
  }
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(InsertAll);

void FindGreatestTogether(const int32_t* rows, size_t length, size_t wanted, int32_t* places) {
  HWY_DYNAMIC_DISPATCH(InsertAll)(rows, length, wanted, places);
}

}  // namespace tensorwell::internal
#endif

#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tensorwell/core/kernel/tile_walk.h"
#include "tensorwell/core/shape.h"

namespace tensorwell::internal {

// Which scalar of another tensor each scalar of this one takes, in a broadcast, a slice or a
// transpose.
class IndexMap {
 public:
  struct Axis {
    uint64_t size;
    uint64_t stride;  // In the other tensor, modulo 2^64. It is 0 where that is broadcast.
    const int64_t* picks = nullptr;  // If set, index i is picks[i] strides along, not i.

    uint64_t offset(uint64_t i) const {
      return (picks != nullptr ? static_cast<uint64_t>(picks[i]) : i) * stride;
    }
  };

  // `axes` are this tensor's, innermost first. With none, every scalar takes scalar `origin`.
  explicit IndexMap(std::span<const Axis> axes = {}, uint64_t origin = 0);

  // By NumPy's rules, or empty if it would not broadcast `own` to `shape`. Each element of `shape`
  // has `parts` scalars. They all take one scalar, unless the elements of `own` have as many.
  static std::optional<IndexMap> Broadcasting(std::span<const int64_t> own,
                                              std::span<const int64_t> shape, size_t parts,
                                              bool own_has_parts = false);

  const Axis& inner() const { return axes_.front(); }
  bool is_identity() const;
  bool repeats() const;   // Whether it may take a scalar more than once.
  bool in_order() const;  // Whether it never goes back.

  // Cuts scalars [first, first + count) along the inner axis, and calls `visit(length, base, from)`
  // for each piece, whose scalar i takes base + inner().offset(from + i). Scalars past the tensor's
  // end wrap to its start.
  template <class Visit>
  void ForEachPiece(uint64_t first, size_t count, const Visit& visit) const {
    std::array<uint64_t, kMaxAxes> position;
    uint64_t base = origin_;
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      position[axis] = first % axes_[axis].size;
      first /= axes_[axis].size;
      if (axis > 0) base += axes_[axis].offset(position[axis]);
    }
    for (uint64_t from = position[0];; from = 0) {
      const size_t length = std::min<uint64_t>(count, inner().size - from);
      visit(length, base, from);
      count -= length;
      if (count == 0) return;
      for (size_t axis = 1; axis < axes_.size(); ++axis) {
        base -= axes_[axis].offset(position[axis]);
        if (++position[axis] == axes_[axis].size) position[axis] = 0;
        base += axes_[axis].offset(position[axis]);
        if (position[axis] != 0) break;
      }
    }
  }

  // Writes `get(index)` for each of those scalars.
  template <class T, class Get>
  void LoadRun(uint64_t first, size_t count, const Get& get, T* out) const {
    const Axis axis = inner();
    ForEachPiece(first, count, [&](size_t length, uint64_t base, uint64_t from) {
      if (axis.stride == 0) {
        std::fill_n(out, length, get(base));
      } else if (axis.stride == 1 && axis.picks == nullptr) {
        for (size_t i = 0; i < length; ++i) out[i] = get(base + from + i);
      } else {
        for (size_t i = 0; i < length; ++i) out[i] = get(base + axis.offset(from + i));
      }
      out += length;
    });
  }

  // The same for each of the tile's scalars, up to its padding.
  template <class T, class Get>
  void Load(const Tile& tile, const Get& get, T* out) const {
    ForEachRun(tile.Padded(), UINT64_MAX, [&](size_t at, uint64_t first, size_t count) {
      LoadRun(first, count, get, out + at);
    });
  }

 private:
  static constexpr size_t kMaxAxes = kMaxRank + 8;  // With an element's parts, or swizzle's tiles.

  uint64_t origin_;
  std::vector<Axis> axes_;  // As few as possible, but at least one.
};

}  // namespace tensorwell::internal

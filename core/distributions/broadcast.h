#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tensorwell/core/call.h"
#include "tensorwell/core/element/parameters.h"
#include "tensorwell/core/kernel/tile_walk.h"

namespace tensorwell::internal {

// Which element of a parameter each scalar of a tensor takes, by NumPy's broadcasting.
class BroadcastIndex {
 public:
  // Empty if NumPy would not broadcast `own` to `shape`.
  static std::optional<BroadcastIndex> Of(std::span<const int64_t> own,
                                          std::span<const int64_t> shape,
                                          size_t scalars_per_element);

  // Writes `get(element)` for each of the tile's scalars, up to its padding.
  template <class T, class Get>
  void Load(const Tile& tile, const Get& get, T* out) const {
    ForEachRun(tile.Padded(), UINT64_MAX, [&](size_t at, uint64_t first, size_t count) {
      LoadRun(first, count, get, out + at);
    });
  }

  // Scalars past the tensor's end wrap to its start.
  template <class T, class Get>
  void LoadRun(uint64_t first, size_t count, const Get& get, T* out) const {
    std::array<uint64_t, kMaxRank + 1> position;
    uint64_t at = 0;
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      position[axis] = first % axes_[axis].size;
      first /= axes_[axis].size;
      at += position[axis] * axes_[axis].stride;
    }
    const Axis inner = axes_.front();
    while (true) {
      const size_t length = std::min<uint64_t>(count, inner.size - position[0]);
      if (inner.stride == 0) {
        std::fill_n(out, length, get(at));
      } else {
        for (size_t i = 0; i < length; ++i) out[i] = get(at + i);
      }
      out += length;
      count -= length;
      if (count == 0) return;
      at -= position[0] * inner.stride;
      position[0] = 0;
      for (size_t axis = 1; axis < axes_.size(); ++axis) {
        at += axes_[axis].stride;
        if (++position[axis] < axes_[axis].size) break;
        at -= position[axis] * axes_[axis].stride;
        position[axis] = 0;
      }
    }
  }

 private:
  struct Axis {
    uint64_t size;
    uint64_t stride;  // In the parameter; 0 where it is broadcast.
  };

  std::vector<Axis> axes_;  // Innermost first.
};

// A parameter's value for every scalar of a tensor: one number, or a tensor broadcast to its shape.
class Broadcast {
 public:
  // With `single`, values are rounded by RoundParameter.
  Broadcast(double value, bool single);

  Broadcast(ParameterTensor tensor, BroadcastIndex index, bool single);

  bool varies() const { return tensor_.has_value(); }

  // The least value: for a parameter that does not vary, the value.
  double least() const { return least_; }

  // The values for a tile's scalars, up to its padding. Only for a parameter that varies.
  void Load(const Tile& tile, double* out) const;
  void Load(const Tile& tile, float* out) const;

 private:
  double least_;
  bool single_;
  std::optional<ParameterTensor> tensor_;
  BroadcastIndex index_;
};

}  // namespace tensorwell::internal

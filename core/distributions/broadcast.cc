#include "tensorwell/core/distributions/broadcast.h"

#include <algorithm>
#include <array>

namespace tensorwell::internal {

Broadcast::Broadcast(double value, bool single)
    : least_(single ? RoundParameter(value) : value), single_(single) {}

std::optional<Broadcast> Broadcast::Of(ParameterTensor tensor, std::span<const int64_t> shape,
                                       size_t scalars_per_element, bool single) {
  const Shape& own = tensor.shape();
  if (own.size() > shape.size()) return std::nullopt;
  std::vector<Axis> axes;
  const auto add = [&](uint64_t size, uint64_t stride) {
    if (size == 1) return;
    if (!axes.empty() && stride == axes.back().stride * axes.back().size) {
      axes.back().size *= size;
    } else {
      axes.push_back({size, stride});
    }
  };
  add(scalars_per_element, 0);
  uint64_t stride = 1;
  for (size_t back = 1; back <= shape.size(); ++back) {
    const int64_t size = shape[shape.size() - back];
    const int64_t own_size = back <= own.size() ? own[own.size() - back] : 1;
    if (own_size != size && own_size != 1) return std::nullopt;
    add(static_cast<uint64_t>(size), own_size == 1 ? 0 : stride);
    stride *= static_cast<uint64_t>(own_size);
  }

  const std::span<const double> values = tensor.values();
  Broadcast broadcast(values.empty() ? 1 : std::ranges::min(values), single);
  if (values.size() > 1) {
    broadcast.tensor_ = std::move(tensor);
    broadcast.axes_ = std::move(axes);
  }
  return broadcast;
}

// Scalars past the tensor's end wrap to its start.
template <class T>
void Broadcast::LoadRun(uint64_t first, size_t count, T* out) const {
  const double* values = tensor_->values().data();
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
      std::fill_n(out, length, static_cast<T>(values[at]));
    } else {
      std::transform(values + at, values + at + length, out,
                     [](double value) { return static_cast<T>(value); });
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

template <class T>
void Broadcast::LoadTile(const Tile& tile, T* out) const {
  if (tile.groups == nullptr) {
    return LoadRun(tile.first * kGroupScalars, tile.padded_count() * kGroupScalars, out);
  }
  for (size_t i = 0, end = 0; i < tile.padded_count(); i = end) {
    end = i + 1;
    while (end < tile.padded_count() && tile.groups[end] == tile.groups[end - 1] + 1) ++end;
    LoadRun(tile.groups[i] * kGroupScalars, (end - i) * kGroupScalars, out + i * kGroupScalars);
  }
}

void Broadcast::Load(const Tile& tile, float* out) const { LoadTile(tile, out); }

void Broadcast::Load(const Tile& tile, double* out) const {
  LoadTile(tile, out);
  if (single_) std::transform(out, out + tile.padded_count() * kGroupScalars, out, RoundParameter);
}

}  // namespace tensorwell::internal

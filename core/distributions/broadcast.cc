#include "tensorwell/core/distributions/broadcast.h"

#include <algorithm>

namespace tensorwell::internal {

std::optional<BroadcastIndex> BroadcastIndex::Of(std::span<const int64_t> own,
                                                 std::span<const int64_t> shape,
                                                 size_t scalars_per_element) {
  if (own.size() > shape.size()) return std::nullopt;
  BroadcastIndex index;
  std::vector<Axis>& axes = index.axes_;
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
  if (axes.empty()) axes.push_back({UINT64_MAX, 0});
  return index;
}

Broadcast::Broadcast(double value, bool single)
    : least_(single ? RoundParameter(value) : value), single_(single) {}

Broadcast::Broadcast(ParameterTensor tensor, BroadcastIndex index, bool single)
    : Broadcast(tensor.values().empty() ? 1 : std::ranges::min(tensor.values()), single) {
  if (tensor.values().size() <= 1) return;
  tensor_ = std::move(tensor);
  index_ = std::move(index);
}

void Broadcast::Load(const Tile& tile, float* out) const {
  const double* values = tensor_->values().data();
  index_.Load(tile, [values](uint64_t i) { return static_cast<float>(values[i]); }, out);
}

void Broadcast::Load(const Tile& tile, double* out) const {
  const double* values = tensor_->values().data();
  index_.Load(tile, [values](uint64_t i) { return values[i]; }, out);
  if (single_) std::transform(out, out + tile.padded_count() * kGroupScalars, out, RoundParameter);
}

}  // namespace tensorwell::internal

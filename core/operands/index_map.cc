#include "tensorwell/core/operands/index_map.h"

namespace tensorwell::internal {

IndexMap::IndexMap(std::span<const Axis> axes, uint64_t origin) : origin_(origin) {
  for (const Axis& axis : axes) {
    if (axis.size == 1) origin_ += axis.offset(0);
    if (axis.size <= 1) continue;  // An empty tensor is never read.
    if (!axes_.empty() && axis.picks == nullptr && axes_.back().picks == nullptr &&
        axis.stride == axes_.back().stride * axes_.back().size) {
      axes_.back().size *= axis.size;
    } else {
      axes_.push_back(axis);
    }
  }
  if (axes_.empty()) axes_.push_back({UINT64_MAX, 0});
}

std::optional<IndexMap> IndexMap::Broadcasting(std::span<const int64_t> own,
                                               std::span<const int64_t> shape, size_t parts,
                                               bool own_has_parts) {
  if (own.size() > shape.size()) return std::nullopt;
  std::vector<Axis> axes = {{parts, own_has_parts ? 1U : 0U}};
  uint64_t stride = own_has_parts ? parts : 1;
  for (size_t back = 1; back <= shape.size(); ++back) {
    const int64_t size = shape[shape.size() - back];
    const int64_t own_size = back <= own.size() ? own[own.size() - back] : 1;
    if (own_size != size && own_size != 1) return std::nullopt;
    axes.push_back({static_cast<uint64_t>(size), own_size == 1 ? 0 : stride});
    stride *= static_cast<uint64_t>(own_size);
  }
  return IndexMap(axes);
}

bool IndexMap::is_identity() const {
  return origin_ == 0 && axes_.size() == 1 && inner().stride == 1 && inner().picks == nullptr;
}

bool IndexMap::repeats() const {
  return std::ranges::any_of(
      axes_, [](const Axis& axis) { return axis.stride == 0 || axis.picks != nullptr; });
}

bool IndexMap::in_order() const {
  uint64_t reach = 0;  // Of the axes so far.
  for (const Axis& axis : axes_) {
    if (axis.picks != nullptr || axis.stride < reach || axis.stride > INT64_MAX) return false;
    reach += axis.offset(axis.size - 1);
  }
  return true;
}

}  // namespace tensorwell::internal

#include "tensorwell/core/window.h"

#include <algorithm>

#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

absl::StatusOr<AxisSlice> ResolveAxis(AxisSlice slice, size_t axis, int64_t size) {
  if (slice.step == 0) return Invalid("window: step is 0 on axis %d; use any other step", axis);
  if (slice.count && *slice.count < 0) {
    return Invalid("window: count is %d on axis %d; use 0 or more", *slice.count, axis);
  }
  if (slice.drop && slice.count.value_or(1) != 1) {
    return Invalid("window: count is %d on axis %d, which is dropped; use 1", *slice.count, axis);
  }
  const int64_t start = slice.start.value_or(slice.step > 0 ? 0 : std::max<int64_t>(size - 1, 0));
  int64_t room = 0;
  if (start >= 0 && start < size) {
    const int64_t steps = (slice.step > 0 ? size - 1 - start : -start) / slice.step;
    room = steps + 1;
  }
  const int64_t count = slice.count.value_or(slice.drop ? 1 : room);
  if (start < 0 || start > size || (start == size && count > 0)) {
    return Invalid("window: start is %d on axis %d, which has size %d; start inside it", start,
                   axis, size);
  }
  if (count > room) {
    return Invalid(
        "window: count is %d on axis %d, but from %d in steps of %d its size of %d leaves room for "
        "%d; take fewer",
        count, axis, start, slice.step, size, room);
  }
  // One form for each set of indices, and no huge step left to overflow a product.
  return AxisSlice{.start = count == 0 ? 0 : start,
                   .count = count,
                   .step = count <= 1 ? 1 : slice.step,
                   .drop = slice.drop};
}

}  // namespace

absl::StatusOr<Window> ResolveWindow(const Window& window, std::span<const int64_t> shape) {
  const auto added = static_cast<size_t>(std::ranges::count(window, true, &AxisSlice::new_axis));
  if (window.size() - added > shape.size()) {
    return Invalid("window has %d axes, but shape %s has %d; give no more than that",
                   window.size() - added, FormatShape(shape), shape.size());
  }
  const auto dropped = static_cast<size_t>(std::ranges::count(window, true, &AxisSlice::drop));
  if (shape.size() + added > kMaxRank + dropped) {
    return Invalid("window adds %d axes, which makes the rank more than %d; add fewer", added,
                   kMaxRank);
  }
  Window resolved;
  resolved.reserve(shape.size() + added);
  size_t axis = 0;
  for (size_t i = 0; i < shape.size() + added; ++i) {
    const AxisSlice slice = i < window.size() ? window[i] : AxisSlice{};
    if (slice.new_axis) {
      if (slice.drop || slice.start.value_or(0) != 0 || slice.count.value_or(1) != 1) {
        return Invalid("window: item %d is a new axis, which has one index; leave the rest unset",
                       i);
      }
      resolved.push_back({.start = 0, .count = 1, .new_axis = true});
    } else {
      TW_ASSIGN_OR_RETURN(resolved.emplace_back(), ResolveAxis(slice, axis, shape[axis]));
      ++axis;
    }
  }
  return resolved;
}

Shape WindowShape(const Window& resolved) {
  Shape shape;
  shape.reserve(resolved.size());
  for (const AxisSlice& slice : resolved) {
    if (!slice.drop) shape.push_back(slice.count.value_or(0));
  }
  return shape;
}

std::vector<int64_t> TensorCoordinates(const Window& resolved, uint64_t index) {
  const std::vector<int64_t> inner = Unravel(index, WindowShape(resolved));
  auto next = inner.begin();
  std::vector<int64_t> coordinates;
  for (const AxisSlice& slice : resolved) {
    const int64_t position = slice.drop ? 0 : *next++;
    if (!slice.new_axis) coordinates.push_back(slice.start.value_or(0) + position * slice.step);
  }
  return coordinates;
}

}  // namespace tensorwell

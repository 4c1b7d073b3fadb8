#include "tensorwell/core/window.h"

#include <algorithm>
#include <utility>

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

absl::StatusOr<AxisSlice> ResolveArray(const AxisSlice& slice, size_t axis, int64_t size) {
  const IndexArray& array = *slice.indices;
  TW_ASSIGN_OR_RETURN(const uint64_t count, CountElements(array.shape()));
  if (array.shape().empty() || count != array.values().size()) {
    return Invalid(
        "window: indices has shape %s and %d values on axis %d; give it an axis or more, and as "
        "many values as they hold",
        FormatShape(array.shape()), array.values().size(), axis);
  }
  const auto signed_count = static_cast<int64_t>(count);
  if (slice.start.value_or(0) != 0 || slice.count.value_or(signed_count) != signed_count ||
      slice.step != 1 || slice.drop) {
    return Invalid("window: axis %d has indices; leave its start, count, step and drop unset",
                   axis);
  }
  for (const int64_t index : array.values()) {
    if (index >= 0 && index < size) continue;
    return Invalid("window: index %d is outside axis %d, which has size %d; stay inside it", index,
                   axis, size);
  }
  // As text, an array with no values still takes a list for each row.
  constexpr uint64_t kMaxEmptyRows = 1 << 16;
  const std::span rows(array.shape().begin(), std::ranges::find(array.shape(), 0));
  if (array.values().empty() && CountElements(rows).value_or(UINT64_MAX) > kMaxEmptyRows) {
    return Invalid("window: indices has shape %s, with over %d empty rows; give it fewer",
                   FormatShape(array.shape()), kMaxEmptyRows);
  }
  return AxisSlice{.start = 0, .count = signed_count, .indices = array, .leading = slice.leading};
}

// Settles where an index array's axes go.
absl::Status PlaceArray(Window& resolved) {
  const auto has_array = [](const AxisSlice& slice) { return slice.indices.has_value(); };
  const auto array = std::ranges::find_if(resolved, has_array);
  if (array == resolved.end()) return absl::OkStatus();
  if (std::any_of(array + 1, resolved.end(), has_array)) {
    return Invalid(
        "window has index arrays on two axes; keep one, and index the result with the other");
  }
  if (array->leading && std::ranges::none_of(resolved, &AxisSlice::drop)) {
    return Invalid("window: indices are leading, but no axis is dropped; leave that unset");
  }
  const auto is_kept = [](const AxisSlice& slice) { return !slice.drop && !slice.indices; };
  const auto first = std::find_if_not(resolved.begin(), resolved.end(), is_kept);
  const auto end = std::find_if_not(resolved.rbegin(), resolved.rend(), is_kept).base();
  array->leading = (array->leading || std::any_of(first, end, is_kept)) &&
                   std::any_of(resolved.begin(), array, is_kept);
  return absl::OkStatus();
}

size_t AxisCount(const AxisSlice& slice) {
  return slice.indices ? slice.indices->shape().size() : slice.drop ? 0 : 1;
}

}  // namespace

IndexArray::IndexArray(Shape shape, std::vector<int64_t> values) : shape_(std::move(shape)) {
  values.shrink_to_fit();  // Cost counts no spare room.
  values_ = std::make_shared<std::vector<int64_t>>(std::move(values));
}

IndexArray::IndexArray(std::vector<int64_t> values) : IndexArray({}, std::move(values)) {
  shape_ = {std::ssize(*values_)};
}

bool operator==(const IndexArray& a, const IndexArray& b) {
  return a.shape_ == b.shape_ && (a.values_ == b.values_ || *a.values_ == *b.values_);
}

absl::StatusOr<Window> ResolveWindow(const Window& window, std::span<const int64_t> shape) {
  const auto added = static_cast<size_t>(std::ranges::count(window, true, &AxisSlice::new_axis));
  if (window.size() - added > shape.size()) {
    return Invalid("window has %d axes, but shape %s has %d; give no more than that",
                   window.size() - added, FormatShape(shape), shape.size());
  }
  size_t rank = shape.size() + added - window.size();
  for (const AxisSlice& slice : window) rank += AxisCount(slice);
  if (rank > kMaxRank) {
    return Invalid("window adds %d axes, which makes the rank more than %d; add fewer",
                   rank - shape.size(), kMaxRank);
  }
  Window resolved;
  resolved.reserve(shape.size() + added);
  size_t axis = 0;
  for (size_t i = 0; i < shape.size() + added; ++i) {
    const AxisSlice slice = i < window.size() ? window[i] : AxisSlice{};
    if (slice.leading && !slice.indices)
      return Invalid("window: item %d is leading, but has no indices; leave that unset", i);
    if (slice.new_axis) {
      if (slice.drop || slice.indices || slice.start.value_or(0) != 0 ||
          slice.count.value_or(1) != 1) {
        return Invalid("window: item %d is a new axis, which has one index; leave the rest unset",
                       i);
      }
      resolved.push_back({.start = 0, .count = 1, .new_axis = true});
    } else {
      TW_ASSIGN_OR_RETURN(resolved.emplace_back(), slice.indices
                                                       ? ResolveArray(slice, axis, shape[axis])
                                                       : ResolveAxis(slice, axis, shape[axis]));
      ++axis;
    }
  }
  TW_RETURN_IF_ERROR(PlaceArray(resolved));
  return resolved;
}

Shape WindowShape(const Window& resolved) {
  Shape shape;
  shape.reserve(resolved.size());
  for (const AxisSlice& slice : resolved) {
    if (slice.indices) {
      const Shape& own = slice.indices->shape();
      shape.insert(slice.leading ? shape.begin() : shape.end(), own.begin(), own.end());
    } else if (!slice.drop) {
      shape.push_back(slice.count.value_or(0));
    }
  }
  return shape;
}

std::vector<size_t> ResultAxes(const Window& resolved) {
  const auto leading = std::ranges::find_if(resolved, &AxisSlice::leading);
  size_t next = leading == resolved.end() ? 0 : AxisCount(*leading);
  std::vector<size_t> axes;
  for (const AxisSlice& slice : resolved)
    axes.push_back(slice.leading ? 0 : std::exchange(next, next + AxisCount(slice)));
  return axes;
}

std::vector<int64_t> TensorCoordinates(const Window& resolved, uint64_t index) {
  const Shape shape = WindowShape(resolved);
  const std::vector<int64_t> inner = Unravel(index, shape);
  const std::vector<size_t> axes = ResultAxes(resolved);
  std::vector<int64_t> coordinates;
  for (size_t i = 0; i < resolved.size(); ++i) {
    const AxisSlice& slice = resolved[i];
    int64_t position = 0;
    for (size_t axis = axes[i]; axis < axes[i] + AxisCount(slice); ++axis)
      position = position * shape[axis] + inner[axis];
    if (slice.new_axis) continue;
    coordinates.push_back(slice.indices ? slice.indices->values()[static_cast<size_t>(position)]
                                        : slice.start.value_or(0) + position * slice.step);
  }
  return coordinates;
}

}  // namespace tensorwell

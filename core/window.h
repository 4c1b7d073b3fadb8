#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/shape.h"

namespace tensorwell {

// Indices on one axis, in any order and with repeats. Copies share them.
class IndexArray {
 public:
  // `values` is row-major. A window refuses a count that does not match `shape`.
  IndexArray(Shape shape, std::vector<int64_t> values);
  explicit IndexArray(std::vector<int64_t> values);

  const Shape& shape() const { return shape_; }
  std::span<const int64_t> values() const { return *values_; }

  friend bool operator==(const IndexArray& a, const IndexArray& b);

 private:
  Shape shape_;
  std::shared_ptr<const std::vector<int64_t>> values_;
};

// The indices start, start + step, ... on one axis, or an array of them. All must lie inside it:
// nothing is clipped.
struct AxisSlice {
  std::optional<int64_t> start = {};  // Absent: the first index, or the last if step < 0.
  std::optional<int64_t> count = {};  // Absent: as many as fit, or 1 with `drop`.
  int64_t step = 1;
  bool drop = false;      // Leave this axis, of count 1, out of the result.
  bool new_axis = false;  // Use up no axis of the tensor, and add one of size 1 to the result.

  // In place of start, count and step, on at most one axis of a window. The array's axes take this
  // one's place in the result. But as in NumPy, they come first if any of the result's axes lies
  // between this and a dropped one.
  std::optional<IndexArray> indices = {};
  bool leading = false;  // They come first. Resolving sets it; by hand, it needs a dropped axis.

  friend bool operator==(const AxisSlice&, const AxisSlice&) = default;
};

// Slices of the leading axes. The other axes are taken whole, so `{}` is the whole tensor.
using Window = std::vector<AxisSlice>;

// Consecutive elements of a window, in its own row-major order.
struct Range {
  uint64_t first = 0;
  std::optional<uint64_t> count = {};  // Absent: to the window's end.

  friend bool operator==(const Range&, const Range&) = default;
};

// Checks `window` against `shape`, and returns it with every axis, start and count spelt out.
absl::StatusOr<Window> ResolveWindow(const Window& window, std::span<const int64_t> shape);

// The shape of the result, for a resolved window.
Shape WindowShape(const Window& resolved);

// For each slice of a resolved window, the result's axis at which its own begin.
std::vector<size_t> ResultAxes(const Window& resolved);

// The tensor's coordinates for row-major element `index` of a resolved window.
std::vector<int64_t> TensorCoordinates(const Window& resolved, uint64_t index);

// One item of a NumPy index, in which at most one is an array or a mask.
struct IndexItem {
  enum Kind { kInteger, kSlice, kEllipsis, kNewAxis, kArray, kMask };
  Kind kind = kSlice;
  std::optional<int64_t> start = {};  // Also the value of a kInteger.
  std::optional<int64_t> stop = {};
  std::optional<int64_t> step = {};
  std::optional<IndexArray> array = {};  // For a kMask, a vector that is 0 for False.
};

// The resolved window that NumPy would take: negative indices count from the end, slices are
// clipped, and an integer outside its axis is refused.
absl::StatusOr<Window> WindowFromIndex(std::span<const IndexItem> index,
                                       std::span<const int64_t> shape);

// As WindowFromIndex, from text such as "10:20,::2,-1" or "[..., None]". Brackets around
// the whole text are NumPy's own, so rows are "[[5,99,17]]" or "[5,99,17],:".
absl::StatusOr<Window> ParseSlice(std::string_view text, std::span<const int64_t> shape);

// Text that ParseSlice reads back as the same elements, for a resolved window.
std::string FormatSlice(const Window& resolved);

}  // namespace tensorwell

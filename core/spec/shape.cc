#include "tensorwell/core/shape.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/status.h"

namespace tensorwell {

absl::StatusOr<uint64_t> CountElements(std::span<const int64_t> shape, size_t scalars_per_element) {
  if (shape.size() > kMaxRank) {
    return Invalid("shape has rank %d, but the most is %d; merge some axes", shape.size(),
                   kMaxRank);
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0) {
      return Invalid("shape %s has the negative size %d on axis %d; use 0 or more",
                     FormatShape(shape), shape[axis], axis);
    }
  }
  if (std::ranges::count(shape, 0) != 0) return 0;
  uint64_t count = 1;
  for (const int64_t size : shape) {
    int64_t scalars = 0;
    if (__builtin_mul_overflow(count, size, &count) ||
        __builtin_mul_overflow(count, scalars_per_element, &scalars)) {
      return Invalid(
          "shape %s has 2^63 or more %s; use a smaller one", FormatShape(shape),
          scalars_per_element == 1 ? "elements" : "values, counting each part of an element");
    }
  }
  return count;
}

absl::StatusOr<Shape> ParseShape(std::string_view text) {
  if (internal::Trim(text).empty()) {
    return Invalid("shape is blank; write sizes as 2,3, or [] for a scalar");
  }
  const std::vector<std::string_view> items =
      internal::SplitList(internal::Unbracket(text), ",xX", kMaxRank + 1);
  if (items.size() > kMaxRank) {
    return Invalid("shape has rank %d or more, but the most is %d; merge some axes", items.size(),
                   kMaxRank);
  }
  Shape shape;
  for (const std::string_view item : items) {
    const absl::StatusOr<int64_t> size = ParseInt64("a size", item);
    if (!size.ok()) {
      return Invalid("shape %s: %s, as in 2,3 or 2x3", Quote(text), size.status().message());
    }
    shape.push_back(*size);
  }
  return shape;
}

std::string FormatShape(std::span<const int64_t> shape) {
  return "[" + absl::StrJoin(shape.begin(), shape.end(), ",") + "]";
}

std::vector<int64_t> Unravel(uint64_t index, std::span<const int64_t> shape) {
  std::vector<int64_t> coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    const auto size = static_cast<uint64_t>(shape[axis]);
    coordinates[axis] = static_cast<int64_t>(index % size);
    index /= size;
  }
  return coordinates;
}

}  // namespace tensorwell

#include "tensorwell/core/shape.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/spec/expression.h"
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

absl::StatusOr<Shape> internal::ParseShape(std::string_view text, const DimLookup& dims) {
  if (Trim(text).empty()) {
    return Invalid("shape is blank; write sizes as 2,3, or [] for a scalar");
  }
  Scanner whole(text);
  const bool enclosed = !whole.TakeGroup().empty() && whole.AtEnd();
  Shape shape;
  for (Scanner scanner(enclosed ? Unbracket(text) : text); !scanner.AtEnd(); scanner.Take(',')) {
    // An x parts sizes only between numbers, since a dim's name may have one.
    const std::string_view item = scanner.TakeExpression(",");
    std::vector<std::string_view> sizes = SplitList(item, "xX", kMaxRank + 1);
    if (sizes.empty() || !std::ranges::all_of(sizes, [](std::string_view size) {
          return ParseNumber("", size).ok();
        })) {
      sizes = {item};
    }
    for (const std::string_view size : sizes) {
      const absl::StatusOr<int64_t> value = EvaluateWhole("a size", size, dims);
      if (!value.ok()) {
        const bool plain = !dims && size.find_first_of("+*/%(") == std::string_view::npos;
        return Invalid("shape %s: %s%s%s", Quote(text), value.status().message(),
                       plain ? ", as in 2,3 or 2x3" : "",
                       plain && IsDimName(size) ? " (only a plan has dims)" : "");
      }
      if (shape.size() == kMaxRank) {
        return Invalid("shape has rank %d or more, but the most is %d; merge some axes",
                       kMaxRank + 1, kMaxRank);
      }
      shape.push_back(*value);
    }
  }
  return shape;
}

absl::StatusOr<Shape> ParseShape(std::string_view text) { return internal::ParseShape(text, {}); }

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

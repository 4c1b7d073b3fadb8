#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace tensorwell {

// Axis sizes, outermost first. An empty shape is a scalar.
using Shape = std::vector<int64_t>;

inline constexpr size_t kMaxRank = 32;

// The product of the sizes. Refuses a negative size, a rank above kMaxRank, and 2^63 or more
// scalars, where each element holds `scalars_per_element` of them.
absl::StatusOr<uint64_t> CountElements(std::span<const int64_t> shape,
                                       size_t scalars_per_element = 1);

// Reads "2,3", "2x3", "[2, 3]", "(2,3)" or "(2,)". "[]" is a scalar.
absl::StatusOr<Shape> ParseShape(std::string_view text);

// "[2,3]".
std::string FormatShape(std::span<const int64_t> shape);

// The coordinates of row-major element `index`, which must lie inside `shape`.
std::vector<int64_t> Unravel(uint64_t index, std::span<const int64_t> shape);

}  // namespace tensorwell

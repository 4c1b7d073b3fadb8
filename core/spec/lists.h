#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/shape.h"

// Arrays as nested lists, for parameters and for indices: [[1,2],[3,4]].
namespace tensorwell::internal {

using ItemReader = absl::FunctionRef<absl::Status(std::string_view text)>;

// Hands each item to `add`, in order, and returns the shape. The lists must make a rectangle, and
// their opening bracket has been taken.
absl::StatusOr<Shape> ParseLists(std::string_view field, Scanner& scanner, ItemReader add);

// `item(i)` is the text of row-major element i.
std::string FormatLists(std::span<const int64_t> shape,
                        absl::FunctionRef<std::string(size_t)> item);

}  // namespace tensorwell::internal

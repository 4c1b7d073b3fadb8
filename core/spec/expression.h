#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/shape.h"
#include "tensorwell/core/window.h"

// Arithmetic in place of a number, as in `cdiv(T,PAGE)+1`. docs/spec/datasets.md defines it.
namespace tensorwell::internal {

// The value of a dim, or why it has none. Outside a plan there is no such function.
using DimLookup = std::function<absl::StatusOr<int64_t>(std::string_view name)>;

// Whether an expression would read `name` as a dim: an identifier with no meaning of its own.
bool IsDimName(std::string_view name);

// Text that ParseNumber reads has that value. Errors name `field`.
absl::StatusOr<Number> Evaluate(std::string_view field, std::string_view text,
                                const DimLookup& dims);

// Refuses a value that is not whole, or that int64 cannot hold.
absl::StatusOr<int64_t> EvaluateWhole(std::string_view field, std::string_view text,
                                      const DimLookup& dims);

// The parsers of shape.h and window.h, with dims.
absl::StatusOr<Shape> ParseShape(std::string_view text, const DimLookup& dims);
absl::StatusOr<Window> ParseSlice(std::string_view text, std::span<const int64_t> shape,
                                  const DimLookup& dims);

}  // namespace tensorwell::internal

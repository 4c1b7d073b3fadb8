#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/spec/expression.h"

// Recipes whose text may refer to a plan's dims and tensors, and operands as text.
namespace tensorwell::internal {

// What a recipe's text may refer to. Whatever has no function here is refused.
struct Scope {
  TensorLoader loader = {};
  DimLookup dims = {};
  // The spec that `$name` stands for, which must stand alone.
  std::function<absl::StatusOr<Spec>(const std::string& name)> tensors = {};
};

// A recipe that is being parsed.
struct Parsing {
  const Scope& scope;
  std::vector<std::string>& warnings;
  size_t depth = 0;  // How many pairs of braces it is in.
};

absl::StatusOr<SpecFields> ParseRecipeFieldsIn(std::string_view text, const Scope& scope,
                                               size_t depth = 0);
absl::StatusOr<Distribution> ParseDistributionIn(std::string_view text, const Parsing& parsing);

// `$name` or `{recipe}`, and a slice if it has one.
bool StartsOperand(Scanner& scanner);
std::string_view TakeOperandText(Scanner& scanner);
absl::StatusOr<Operand> ParseOperand(Scanner& scanner, const Parsing& parsing);
std::string FormatOperand(const Operand& operand, std::optional<size_t> elide_above);

}  // namespace tensorwell::internal

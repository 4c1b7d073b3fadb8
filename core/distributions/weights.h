#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "tensorwell/core/distributions/alias_table.h"
#include "tensorwell/core/distributions/sampler.h"

// The lists of weights of `categorical` and `choice`. `name` is "weights" or "logits".
namespace tensorwell::internal {

ElementRule WeightRule(std::string_view name);

// For list `index`, whose elements keep that rule. `call` and `list_axes` serve its error.
absl::StatusOr<AliasTable> TableOfList(std::string_view call, std::string_view name,
                                       std::span<const int64_t> list_axes, uint64_t index,
                                       std::span<const double> list);

// The index that each of the tensor's scalars draws from the list that `lists` gives it, as int64.
// A list's table is made only once a scalar needs it.
absl::StatusOr<Input> WeightedIndices(SamplerContext& context, std::string_view name,
                                      IndexMap lists);

// `choice`'s arguments, where neither is an operand. Only their shapes are checked.
struct ListedChoice {
  ParameterTensor values;
  std::optional<ParameterTensor> weights = {};
};
absl::StatusOr<ListedChoice> ReadListedChoice(Arguments& arguments);

// `choice`, where the values or the weights are an operand.
SamplerOr NewChoiceOfOperands(SamplerContext& context);

}  // namespace tensorwell::internal

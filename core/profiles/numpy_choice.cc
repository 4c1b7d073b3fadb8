// NumPy's choice, with replacement.

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "tensorwell/core/base/cancellation_poll.h"
#include "tensorwell/core/distributions/sampler.h"
#include "tensorwell/core/distributions/weights.h"
#include "tensorwell/core/profiles/numpy.h"
#include "tensorwell/core/profiles/running_shares.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles::numpy {
namespace {

// Lets a SamplerContext hold the lists to the rules that they have without a profile.
Target TargetOf(const ProfileContext& context) {
  return {context.dtype, context.spec.shape, context.count, context.spec.seed};
}

// Each index is that of the first running share above a uniform. `weights` is a flat list.
absl::StatusOr<Source> IndicesByWeight(ProfileContext& context, const SamplerContext& lists,
                                       const ParameterTensor& weights, const IndexWriter& write) {
  TW_RETURN_IF_ERROR(lists.CheckElements("weights", weights, WeightRule("weights")));
  TW_ASSIGN_OR_RETURN(std::vector<double> row, MapValues<double>(weights.values()));
  TW_ASSIGN_OR_RETURN(const double sum, MakeRunningShares(std::span(row), CancellationPoll()));
  if (sum == 0 || std::isinf(sum)) {
    return context.parameters.Refuse("the sum of weights", sum, "it must be above 0, and finite");
  }
  const auto shares = std::make_shared<const std::vector<double>>(std::move(row));
  const auto convert = [shares, write](const double* u, size_t count, std::byte* out) {
    const double* rows[kTileScalars];
    std::fill_n(rows, count, shares->data());
    alignas(64) uint64_t indices[kTileScalars];
    SearchShares(rows, shares->size(), u, count, std::less_equal(), indices);
    write(indices, count, out);
  };
  return FromUnits(context, {.work_per_scalar = SearchWork(shares->size()),
                             .table_bytes = shares->size() * sizeof(double) + write.table_bytes(),
                             .convert = convert});
}

}  // namespace

absl::StatusOr<Source> Categorical(ProfileContext& context) {
  TW_RETURN_IF_ERROR(context.AllowOnly({"weights"}));
  TW_ASSIGN_OR_RETURN(const Value* given, context.parameters.Get("weights"));
  const auto& weights = std::get<ParameterTensor>(*given);
  if (weights.shape().size() != 1 || weights.values().empty()) {
    return Invalid(
        "categorical: weights has shape %s, but NumPy's p is one flat list, with at least one",
        FormatShape(weights.shape()));
  }
  const Target target = TargetOf(context);
  const SamplerContext lists(*context.spec.distribution, target);
  TW_RETURN_IF_ERROR(lists.RequireWholeNumbersUpTo(weights.shape()[0] - 1, "an index"));
  return IndicesByWeight(context, lists, weights, {.bytes = context.dtype.size()});
}

absl::StatusOr<Source> Choice(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const ListedChoice choice, ReadListedChoice(context.parameters));
  const Target target = TargetOf(context);
  const SamplerContext lists(*context.spec.distribution, target);
  TW_ASSIGN_OR_RETURN(std::vector<uint64_t> literals, lists.Literals("values", choice.values));
  const IndexWriter write = {
      .bytes = context.dtype.size(),
      .literals = std::make_shared<const std::vector<uint64_t>>(std::move(literals))};
  if (choice.weights) return IndicesByWeight(context, lists, *choice.weights, write);
  return EvenIndices(context, write.literals->size(), write);
}

}  // namespace tensorwell::internal::profiles::numpy

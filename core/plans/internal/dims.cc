#include "tensorwell/core/plans/internal/dims.h"

#include <cstdint>

#include "tensorwell/core/plans/internal/dependency_order.h"
#include "tensorwell/core/spec/expression.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

constexpr size_t kMaxDimNameBytes = 255;

}  // namespace

absl::StatusOr<Dims> Dims::Resolve(std::span<const Dim> dims) {
  Dims result;
  for (const Dim& dim : dims) {
    if (!IsDimName(dim.name) || dim.name.size() > kMaxDimNameBytes) {
      return Invalid(
          "dim %s: its name must be 1 to %d letters, digits and _, with no digit first, and not a "
          "word such as inf, nan, true or None",
          Quote(dim.name), kMaxDimNameBytes);
    }
    if (!result.places_.emplace(dim.name, result.values_.size()).second) {
      return Invalid("dim %s is repeated; give it once", dim.name);
    }
    result.values_.push_back({dim.name, 1});  // The placeholder, until it is resolved.
  }
  DependencyOrder order("dims", dims.size());
  const auto attempt = [&](size_t index) {
    std::set<size_t> used;
    const auto lookup = [&](std::string_view name) -> absl::StatusOr<int64_t> {
      TW_ASSIGN_OR_RETURN(const size_t place, result.Find(name));
      if (order.Need(place)) used.insert(place);
      return result.values_[place].value;
    };
    const absl::StatusOr<int64_t> value =
        EvaluateWhole("dim " + dims[index].name, dims[index].expression, lookup);
    if (value.ok()) result.values_[index].value = *value;
    return result.WithValues(value.status(), used);
  };
  TW_RETURN_IF_ERROR(order.Resolve(attempt, [&](size_t i) { return dims[i].name; }).status());
  return result;
}

absl::StatusOr<size_t> Dims::Find(std::string_view name) const {
  if (const auto found = places_.find(name); found != places_.end()) return found->second;
  if (values_.empty()) return Invalid("dim %s is unknown, for the plan has no dims", Quote(name));
  return Invalid("dim %s is unknown; the plan's dims are %s", Quote(name),
                 JoinBriefly(values_.size(), ", ", [&](size_t i) { return values_[i].name; }));
}

absl::Status Dims::WithValues(const absl::Status& status, const std::set<size_t>& used) const {
  if (status.ok() || used.empty()) return status;
  const std::vector<size_t> places(used.begin(), used.end());
  const std::string values = JoinBriefly(places.size(), ", ", [&](size_t i) {
    return FormatText("%s=%d", values_[places[i]].name, values_[places[i]].value);
  });
  return {status.code(), FormatText("%s (%s)", status.message(), values)};
}

}  // namespace tensorwell::internal

#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/plans/plan.h"

namespace tensorwell::internal {

// A plan's dims, with their values.
class Dims {
 public:
  static absl::StatusOr<Dims> Resolve(std::span<const Dim> dims);

  std::span<const DimValue> values() const { return values_; }

  // The dim's place in values(). The error lists the dims that there are.
  absl::StatusOr<size_t> Find(std::string_view name) const;

  // `status`, with "(B=8, T=4096)" after its message, for the dims at these places.
  absl::Status WithValues(const absl::Status& status, const std::set<size_t>& used) const;

 private:
  std::vector<DimValue> values_;
  std::map<std::string, size_t, std::less<>> places_;
};

}  // namespace tensorwell::internal

#include "tensorwell/core/dtype.h"
#include "tensorwell/core/status.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <vector>

namespace tensorwell {

std::string DType::name() const {
  return is_string() ? FormatText("S%d", string_bytes_) : std::string(row().names[0]);
}

std::span<const DType> NamedDTypes() {
  static constexpr auto kDTypes = [] {
    std::array<DType, internal::kDTypeRows.size() - 1> dtypes;
    auto next = dtypes.begin();
    for (const internal::DTypeRow& row : internal::kDTypeRows) {
      if (row.id != DType::kString) *next++ = row.id;
    }
    return dtypes;
  }();
  return kDTypes;
}

std::span<const DType> NumericDTypes() {
  static const auto* const dtypes = [] {
    auto* numeric = new std::vector<DType>;
    std::ranges::remove_copy_if(NamedDTypes(), std::back_inserter(*numeric), &DType::is_packed);
    return numeric;
  }();
  return *dtypes;
}

}  // namespace tensorwell

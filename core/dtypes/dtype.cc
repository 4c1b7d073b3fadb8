#include "tensorwell/core/dtype.h"

#include <array>

#include "absl/strings/str_format.h"

namespace tensorwell {

std::string DType::name() const {
  return is_string() ? absl::StrFormat("S%d", string_bytes_) : std::string(row().names[0]);
}

std::span<const DType> NumericDTypes() {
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

}  // namespace tensorwell

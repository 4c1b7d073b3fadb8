#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"

namespace tensorwell::internal {

// Walker's alias table: columns that are equally likely, each shared by two indices.
struct AliasTable {
  std::vector<uint64_t> limits;   // The column's own index has limit / 2^64 of it.
  std::vector<uint64_t> indices;  // The alias, then the column's own index, 32 bits each.
};

// There is a column for each weight above 0, so no rounding can bring another out. At least one
// weight is; all are finite, and there are at most 2^32. Fails only if cancelled.
absl::StatusOr<AliasTable> MakeAliasTable(std::span<const double> weights);

}  // namespace tensorwell::internal

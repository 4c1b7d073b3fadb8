#include "tensorwell/core/distributions/alias_table.h"

#include <algorithm>

#include "tensorwell/core/base/cancellation_poll.h"
#include "tensorwell/core/engines/philox.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {

// Vose's construction. The order of every step is part of the stream.
absl::StatusOr<AliasTable> MakeAliasTable(std::span<const double> weights) {
  const CancellationPoll poll;
  double greatest = 0;
  size_t columns = 0;
  for (const double weight : weights) {
    TW_RETURN_IF_ERROR(poll.Step());
    greatest = std::max(greatest, weight);
    columns += weight != 0 ? 1 : 0;
  }

  // Room is reserved rather than resized or regrown, which would touch it all between two polls.
  AliasTable table;
  std::vector<double> shares;
  table.limits.reserve(columns);
  table.indices.reserve(columns);
  shares.reserve(columns);
  double total = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    TW_RETURN_IF_ERROR(poll.Step());
    if (weights[i] == 0) continue;
    table.limits.push_back(0);
    table.indices.push_back(Join32(Low32(i), Low32(i)));
    shares.push_back(weights[i] / greatest);  // The sum cannot overflow.
    total += shares.back();
  }

  std::vector<uint32_t> light;
  std::vector<uint32_t> heavy;
  light.reserve(columns);
  heavy.reserve(columns);
  const double scale = static_cast<double>(columns) / total;
  for (size_t column = 0; column < columns; ++column) {
    TW_RETURN_IF_ERROR(poll.Step());
    shares[column] *= scale;
    (shares[column] < 1 ? light : heavy).push_back(Low32(column));
  }
  while (!light.empty() && !heavy.empty()) {
    TW_RETURN_IF_ERROR(poll.Step());
    const uint32_t taker = light.back();
    const uint32_t giver = heavy.back();
    light.pop_back();
    table.limits[taker] = static_cast<uint64_t>(shares[taker] * 0x1p64);
    table.indices[taker] = Join32(Low32(table.indices[giver]), Low32(table.indices[taker]));
    shares[giver] = (shares[giver] + shares[taker]) - 1;
    if (shares[giver] < 1) {
      heavy.pop_back();
      light.push_back(giver);
    }
  }
  return table;
}

}  // namespace tensorwell::internal

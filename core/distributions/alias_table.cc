#include "tensorwell/core/distributions/alias_table.h"

#include <algorithm>

#include "tensorwell/core/engines/philox.h"

namespace tensorwell::internal {

// Vose's construction. The order of every step is part of the stream.
AliasTable MakeAliasTable(std::span<const double> weights) {
  const double greatest = std::ranges::max(weights);
  AliasTable table;
  std::vector<double> shares;
  double total = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] == 0) continue;
    table.indices.push_back(Join32(Low32(i), Low32(i)));
    shares.push_back(weights[i] / greatest);  // The sum cannot overflow.
    total += shares.back();
  }
  table.limits.resize(shares.size());

  std::vector<uint32_t> light;
  std::vector<uint32_t> heavy;
  const double scale = static_cast<double>(shares.size()) / total;
  for (size_t column = 0; column < shares.size(); ++column) {
    shares[column] *= scale;
    (shares[column] < 1 ? light : heavy).push_back(Low32(column));
  }
  while (!light.empty() && !heavy.empty()) {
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

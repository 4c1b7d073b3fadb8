#include "tensorwell/server/scheduler/fair_share.h"

#include <algorithm>
#include <map>
#include <utility>

namespace tensorwell::server {

std::vector<size_t> ChooseVictims(std::span<const Claim> claims, const Claim& wanted,
                                  uint64_t shortfall) {
  uint64_t capacity = wanted.amount - std::min(shortfall, wanted.amount);
  uint64_t would_hold = wanted.amount;
  for (const Claim& claim : claims) {
    capacity += claim.amount;
    if (claim.client == wanted.client) would_hold += claim.amount;
  }
  if (would_hold > capacity / 2) return {};

  struct Holder {
    uint64_t total = 0;
    std::vector<std::pair<uint64_t, size_t>> claims;  // A heap of amounts and indices.
  };
  std::map<const void*, Holder> holders;
  for (size_t i = 0; i < claims.size(); ++i) {
    if (claims[i].amount == 0) continue;
    Holder& holder = holders[claims[i].client];
    holder.total += claims[i].amount;
    holder.claims.emplace_back(claims[i].amount, i);
    std::ranges::push_heap(holder.claims);
  }

  std::vector<size_t> victims;
  for (uint64_t freed = 0; freed < shortfall;) {
    const auto top =
        std::ranges::max_element(holders, {}, [](const auto& h) { return h.second.total; });
    if (top == holders.end() || top->second.total <= would_hold) return {};
    Holder& holder = top->second;
    std::ranges::pop_heap(holder.claims);
    const auto [amount, index] = holder.claims.back();
    holder.claims.pop_back();
    holder.total -= amount;
    freed += amount;
    victims.push_back(index);
  }
  return victims;
}

}  // namespace tensorwell::server

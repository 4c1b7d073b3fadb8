#include "tensorwell/server/scheduler/fair_share.h"

#include <algorithm>
#include <tuple>
#include <unordered_map>

namespace tensorwell::server {
namespace {

// What each group and member holds.
struct Totals {
  void Add(const Claim& claim) {
    all += claim.amount;
    groups[claim.group] += claim.amount;
    members[claim.member] += claim.amount;
  }

  uint64_t all = 0;
  std::unordered_map<const void*, uint64_t> groups;
  std::unordered_map<const void*, uint64_t> members;
};

enum class Between { kGroups, kMembers };

std::vector<size_t> ChooseBetween(Between level, std::span<const Claim> claims, const Claim& wanted,
                                  uint64_t shortfall) {
  struct Candidate {
    uint64_t* group_total;
    uint64_t* member_total;
    uint64_t amount;
    size_t index;
  };
  Totals totals;
  std::vector<Candidate> candidates;
  for (size_t i = 0; i < claims.size(); ++i) {
    const Claim& claim = claims[i];
    if (claim.amount == 0 || (level == Between::kMembers && claim.group != wanted.group)) continue;
    totals.Add(claim);
    candidates.push_back(
        {&totals.groups[claim.group], &totals.members[claim.member], claim.amount, i});
  }
  const bool by_group = level == Between::kGroups;
  const uint64_t capacity = totals.all + wanted.amount - std::min(shortfall, wanted.amount);
  const uint64_t would_hold =
      wanted.amount + (by_group ? totals.groups[wanted.group] : totals.members[wanted.member]);
  if (would_hold > capacity / 2) return {};

  std::vector<size_t> victims;
  for (uint64_t freed = 0; freed < shortfall;) {
    const auto top = std::ranges::max_element(candidates, {}, [](const Candidate& c) {
      return std::tuple(*c.group_total, *c.member_total, c.amount, c.index);
    });
    if (top == candidates.end()) return {};
    if ((by_group ? *top->group_total : *top->member_total) <= would_hold) return {};
    *top->group_total -= top->amount;
    *top->member_total -= top->amount;
    freed += top->amount;
    victims.push_back(top->index);
    candidates.erase(top);
  }
  return victims;
}

}  // namespace

std::vector<size_t> ChooseVictims(std::span<const Claim> claims, const Claim& wanted,
                                  uint64_t shortfall) {
  std::vector<size_t> victims = ChooseBetween(Between::kGroups, claims, wanted, shortfall);
  return victims.empty() ? ChooseBetween(Between::kMembers, claims, wanted, shortfall) : victims;
}

std::optional<size_t> ChooseInactive(std::span<const Claim> places, const Claim& wanted) {
  const auto is_inactive = [](const Claim& c) {
    return c.amount > 0 && c.activity != Activity::kActive;
  };
  if (std::ranges::none_of(places, is_inactive)) return std::nullopt;
  Totals held;
  Totals inactive;
  for (const Claim& place : places) {
    held.Add(place);
    if (is_inactive(place)) inactive.Add(place);
  }
  const bool few = inactive.all <= held.all / 16;
  const bool most = inactive.all > held.all / 2;

  std::optional<size_t> victim;
  std::tuple<Activity, uint64_t, uint64_t> worst;
  for (size_t i = 0; i < places.size(); ++i) {
    const Claim& place = places[i];
    if (!is_inactive(place)) continue;
    const bool lesser = place.group != wanted.group
                            ? held.groups[place.group] < held.groups[wanted.group]
                            : place.member == wanted.member ||
                                  held.members[place.member] < held.members[wanted.member];
    if (!most && int{place.activity == Activity::kNew} + int{few} + int{lesser} >= 2) continue;
    const std::tuple rank(place.activity, inactive.groups[place.group],
                          inactive.members[place.member]);
    if (!victim || rank > worst) std::tie(victim, worst) = std::pair(i, rank);
  }
  return victim;
}

}  // namespace tensorwell::server

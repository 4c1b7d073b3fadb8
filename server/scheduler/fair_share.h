#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tensorwell/server/scheduler/limits.h"

// Who gives way when something has run out. Claims come in order of age, the oldest first.
namespace tensorwell::server {

// Whether a connection has made an authenticated call, or a call has sent its request.
enum class Activity { kActive, kNew, kIdle };

// For one that began at `since`, and has given none.
inline Activity Inactivity(Clock::time_point since, Clock::time_point now) {
  return now - since < kGraceTime ? Activity::kNew : Activity::kIdle;
}

// What one stream or connection holds: places, threads or bytes.
struct Claim {
  const void* group = nullptr;  // See ClientId.
  const void* member = nullptr;
  uint64_t amount = 1;
  Activity proof = Activity::kActive;
};

// The claims that must go so that `wanted` can be met, when all but `shortfall` of it is free.
// Empty if it should be refused instead.
//
// Only a group that would hold at most half may displace others, and only those that hold more
// than it would: so one that is displaced cannot displace it back. Failing that, the same rule
// holds between the members of its own group. The group that holds the most loses first, from the
// member that holds the most, its largest claim and then its newest.
std::vector<size_t> ChooseVictims(std::span<const Claim> claims, const Claim& wanted,
                                  uint64_t shortfall);

// The place without proof that should go to `wanted`, if any: the oldest, of the group that has the
// most such. Nobody should be kept out by displacing each of their attempts. So while such places
// are at most half of all, one is spared if two of these hold: its proof is not overdue; such
// places are at most a sixteenth of all; its client is the one that asks, or holds less than that
// one.
std::optional<size_t> ChooseInactive(std::span<const Claim> places, const Claim& wanted);

}  // namespace tensorwell::server

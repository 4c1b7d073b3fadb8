#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tensorwell/server/scheduler/limits.h"

// Chooses whom to evict when a resource has run out. Claims must be given oldest first.
namespace tensorwell::server {

// A connection is active once it has made an authenticated call, and a call once it has sent its
// request. Before that it is new for kGraceTime, and then idle.
enum class Activity { kActive, kNew, kIdle };

// The state of a connection or call that began at `since`, and is not yet active.
inline Activity Inactivity(Clock::time_point since, Clock::time_point now) {
  return now - since < kGraceTime ? Activity::kNew : Activity::kIdle;
}

// What one stream or connection holds: places, threads or bytes.
struct Claim {
  const void* group = nullptr;  // See ClientId.
  const void* member = nullptr;
  uint64_t amount = 1;
  Activity activity = Activity::kActive;
};

// Returns the claims to evict so that `wanted` can be met, when all but `shortfall` of it is free.
// An empty result means that `wanted` should be refused instead.
//
// A group may evict others only if it would then hold at most half, and only those that hold more
// than it would. An evicted group therefore cannot evict it in return. If that frees too little,
// the same rule applies between the members of its own group. The first to go is the largest claim,
// or the newest of equals, of the largest member of the largest group.
std::vector<size_t> ChooseVictims(std::span<const Claim> claims, const Claim& wanted,
                                  uint64_t shortfall);

// Returns the inactive place to evict for `wanted`, if any. Idle places go before new ones, and the
// oldest of the group that has the most goes first.
//
// A client would be shut out if each of its attempts were evicted. So while at most half of all
// places are inactive, a place is spared if two of these hold:
// - It is new.
// - At most a sixteenth of all places are inactive.
// - Its client is the one that asks, or holds less than the one that asks.
std::optional<size_t> ChooseInactive(std::span<const Claim> places, const Claim& wanted);

}  // namespace tensorwell::server

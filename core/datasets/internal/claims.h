#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "tensorwell/core/files/store.h"

// Decides which plan may be stored, where PutIfAbsent cannot. It needs only that a listing shows
// every file that was finished before it began.
//
// A worker stores an empty file named for its plan and a round, and then lists such claims. If
// another plan is ahead, it has lost; if its own is two rounds ahead, it has won; otherwise it goes
// on to the next round. Any plan that comes later sees the winner's claim before it can draw level.
// Workers with one plan share their claims, and no worker waits for another, which may be dead.
namespace tensorwell::internal {

inline constexpr std::string_view kClaimPrefix = "tensorwell-claim-";

// Returns ABORTED if another plan is ahead. Claims are removed once a plan is stored, so a worker
// that wins must still check that no plan is stored yet.
absl::Status ClaimStore(Store& store, std::string_view plan_text);

// Removes all claims, if the store can remove files. Call it only once a whole plan is stored.
void RemoveClaims(Store& store);

}  // namespace tensorwell::internal

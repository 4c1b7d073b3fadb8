#include "tensorwell/core/datasets/internal/claims.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "tensorwell/core/datasets/internal/write_conflicts.h"
#include "tensorwell/core/sha256.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

constexpr size_t kClaimDigits = 32;

// The claim with the later round is ahead, and the plans' digests break a tie.
struct PlanClaim {
  uint64_t round = 0;
  std::string digest = {};

  std::string name() const { return FormatText("%s%s-%d", kClaimPrefix, digest, round); }
  bool IsBehind(const PlanClaim& other) const {
    return round != other.round ? round < other.round : digest < other.digest;
  }
};

absl::StatusOr<std::vector<PlanClaim>> ListClaims(Store& store) {
  std::vector<PlanClaim> claims;
  TW_RETURN_IF_ERROR(
      store.List(std::string(kClaimPrefix), [&](std::string_view name, std::optional<uint64_t>) {
        const size_t round_at = kClaimPrefix.size() + kClaimDigits + 1;
        uint32_t round = 0;
        if (name.size() > round_at && name.starts_with(kClaimPrefix) &&
            absl::SimpleAtoi(std::string(name.substr(round_at)), &round)) {
          claims.push_back({round, std::string(name.substr(kClaimPrefix.size(), kClaimDigits))});
        }
        return absl::OkStatus();
      }));
  return claims;
}

// Succeeds too if another worker with the same plan stores the claim first.
absl::Status PutClaim(Store& store, const PlanClaim& claim) {
  absl::Status put = store.PutIfAbsent(claim.name(), "");
  if (put.ok() || !MayBeConflict(put)) return put;
  // Some mounts show a file to other machines only once it is finished, and can be opened.
  for (ConflictWait wait;;) {
    const absl::Status opened = store.Open(claim.name()).status();
    if (opened.ok()) return absl::OkStatus();
    if (!MayBeConflict(opened) || !wait.Sleep()) return put;
  }
}

}  // namespace

absl::Status ClaimStore(Store& store, std::string_view plan_text) {
  PlanClaim own{1, Sha256Hex(std::as_bytes(std::span(plan_text))).substr(0, kClaimDigits)};
  for (;;) {
    TW_RETURN_IF_ERROR(PutClaim(store, own));
    TW_ASSIGN_OR_RETURN(const std::vector<PlanClaim> claims, ListClaims(store));
    uint64_t own_round = own.round;
    PlanClaim other;
    for (const PlanClaim& claim : claims) {
      if (claim.digest == own.digest) {
        own_round = std::max(own_round, claim.round);
      } else if (other.IsBehind(claim)) {
        other = claim;
      }
    }
    if (own_round > own.round) {
      // Another worker with this plan is further on. List again, as only a listing made after a
      // claim can decide its round.
      own.round = own_round;
    } else if (own.IsBehind(other)) {
      return absl::AbortedError("another plan is ahead");
    } else if (own.round >= other.round + 2) {
      return absl::OkStatus();
    } else {
      ++own.round;
    }
  }
}

void RemoveClaims(Store& store) {
  for (const PlanClaim& claim : ListClaims(store).value_or(std::vector<PlanClaim>())) {
    store.Remove(claim.name()).IgnoreError();
  }
}

}  // namespace tensorwell::internal

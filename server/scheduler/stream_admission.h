#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "tensorwell/server/scheduler/budget.h"
#include "tensorwell/server/scheduler/limits.h"

namespace tensorwell::server {

// Whether there is room now for a stream, and for what it asks. A refusal is UNAVAILABLE, and names
// the flag. Not thread-safe.
class StreamAdmission {
 public:
  // Both must outlive this.
  StreamAdmission(const Limits& limits, Budget& budget) : limits_(limits), budget_(budget) {}

  // Counts the stream until Leave(), and gives the lease for its reserved blocks.
  absl::StatusOr<Budget::Lease> Enter();
  void Leave() { --streams_; }

  // Replaces `account` with a lease for `bytes` of parameters or tables.
  absl::Status Charge(uint64_t bytes, Budget::Lease& account);

  absl::Status CheckHeavyRoom(size_t running) const;

 private:
  absl::Status OutOfBudget() const;

  const Limits& limits_;
  Budget& budget_;
  uint64_t streams_ = 0;
};

}  // namespace tensorwell::server

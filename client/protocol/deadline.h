#pragma once

#include <chrono>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "tensorwell/client/options.h"
#include "tensorwell/client/protocol/network.h"

namespace tensorwell::client_internal {

// The rule of RetryOptions::timeout. Unlike the other timeouts, it counts all the time that passes:
// a read that always has data ready never waits, and must end too.
class Deadline {
 public:
  Deadline(const RetryOptions& retry, Clock::time_point start)
      : timeout_(retry.timeout), start_(start) {}

  bool HasPassed(Clock::time_point now) const { return timeout_ && now >= start_ + *timeout_; }

  // DEADLINE_EXCEEDED, for when it has passed. `state` follows "with", and says how far things got.
  absl::Status Error(std::string_view state) const;

 private:
  std::optional<std::chrono::milliseconds> timeout_;
  Clock::time_point start_;
};

}  // namespace tensorwell::client_internal

#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "tensorwell/core/cancellation_scope.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {

// Lets a loop over a parameter's values answer to this thread's CancellationScope. The scope keeps
// the count, so many short loops add up to a long one.
class CancellationPoll {
 public:
  static constexpr size_t kStepsPerQuestion = size_t{1} << 16;

  CancellationPoll();

  // Call it for each value, or for each `count` of them. Fails only with CANCELLED.
  absl::Status Step(size_t count = 1) const {
    if (scope_ == nullptr) return absl::OkStatus();
    scope_->steps_unasked_ += count;
    return scope_->steps_unasked_ < kStepsPerQuestion ? absl::OkStatus() : Ask();
  }

 private:
  absl::Status Ask() const;

  const CancellationScope* scope_;
};

// `function` of each value, or else a copy of it. Fails only if cancelled.
template <class T, class Function = std::identity>
absl::StatusOr<std::vector<T>> MapValues(std::span<const double> values,
                                         const Function& function = {}) {
  const CancellationPoll poll;
  std::vector<T> results;
  results.reserve(values.size());
  for (const double value : values) {
    TW_RETURN_IF_ERROR(poll.Step());
    results.push_back(static_cast<T>(function(value)));
  }
  return results;
}

}  // namespace tensorwell::internal

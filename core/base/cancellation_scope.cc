#include "tensorwell/core/cancellation_scope.h"

#include <utility>

#include "tensorwell/core/base/cancellation_poll.h"

namespace tensorwell {
namespace {

thread_local const CancellationScope* innermost = nullptr;

}  // namespace

CancellationScope::CancellationScope(const Cancellation* cancellation)
    : is_cancelled_([cancellation] { return cancellation->cancelled(); }), outer_(innermost) {
  if (cancellation != nullptr) innermost = this;
}

CancellationScope::CancellationScope(std::function<bool()> is_cancelled)
    : is_cancelled_(std::move(is_cancelled)), outer_(std::exchange(innermost, this)) {}

CancellationScope::~CancellationScope() { innermost = outer_; }

internal::CancellationPoll::CancellationPoll() : scope_(innermost) {}

absl::Status internal::CancellationPoll::Ask() const {
  scope_->steps_unasked_ = 0;
  return scope_->is_cancelled_() ? absl::CancelledError("cancelled") : absl::OkStatus();
}

}  // namespace tensorwell

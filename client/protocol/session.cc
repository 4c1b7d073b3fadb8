#include "tensorwell/client/protocol/session.h"

#include "absl/strings/str_format.h"
#include "tensorwell/client/protocol/failure.h"
#include "tensorwell/core/status.h"

namespace tensorwell::client_internal {
namespace {

constexpr std::chrono::seconds kClosingTime(1);

}  // namespace

void Session::JoinRead(Clock::time_point start) {
  deadline_ = Deadline(retry_, start);
  is_part_ = true;
}

absl::Status Session::Step(const std::optional<CallEvent>& event, Clock::duration waited) {
  const Clock::duration now = supervisor_.AdvanceClock(waited);
  if (event) TW_RETURN_IF_ERROR(Receive(*event));
  if (complete()) {
    if (!completed_at_) completed_at_ = now;
    done_ = !supervisor_.has_calls() || now - *completed_at_ >= kClosingTime ||
            deadline_.HasPassed(network_.Now());
    return absl::OkStatus();
  }
  TW_RETURN_IF_ERROR(CheckDeadline());
  const bool awaits_addresses = supervisor_.AwaitsAddresses();
  max_wait_ = awaits_addresses ? kLookupTick : kTick;
  if (awaits_addresses) return absl::OkStatus();
  for (;;) {
    TW_RETURN_IF_ERROR(StartCalls());
    TW_ASSIGN_OR_RETURN(const Supervisor::Event silence, supervisor_.CheckTimers());
    if (silence.kind != Supervisor::Event::kLost) return absl::OkStatus();
    OnLost(silence.call);
  }
}

absl::Status Session::CheckDeadline() const {
  if (!deadline_.HasPassed(network_.Now())) return absl::OkStatus();
  const std::string progress = absl::StrFormat("%d of %d bytes done%s", done_bytes(), total_bytes(),
                                               is_part_ ? " in the current part of the read" : "");
  return deadline_.Error(std::string(Combine(progress, supervisor_.Obstacles()).message()));
}

absl::Status Session::Receive(const CallEvent& event) {
  TW_ASSIGN_OR_RETURN(const Supervisor::Event meaning, supervisor_.Receive(event));
  if (meaning.kind == Supervisor::Event::kMessage) return OnMessage(event);
  if (meaning.kind == Supervisor::Event::kRefused) return OnRefused(event.call, meaning.refusal);
  if (meaning.kind == Supervisor::Event::kLost) OnLost(event.call);
  return absl::OkStatus();
}

}  // namespace tensorwell::client_internal

#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "tensorwell/client/options.h"
#include "tensorwell/client/protocol/deadline.h"
#include "tensorwell/client/protocol/network.h"
#include "tensorwell/client/protocol/replica_set.h"
#include "tensorwell/client/protocol/supervisor.h"

namespace tensorwell::client_internal {

// One read from replicas, whichever of them fail on the way, as a state machine. It has no
// transport, thread or clock of its own, and never waits. A driver runs it:
//
//   TW_RETURN_IF_ERROR(session.Step(std::nullopt, {}));
//   while (!session.done()) {
//     // Wait up to session.max_wait() for an event of a call that it started on the Network.
//     TW_RETURN_IF_ERROR(session.Step(event, waited));
//   }
//
// A driver may stop at any time, and then cancels the calls that are left. Not thread-safe.
class Session {
 public:
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  virtual ~Session() = default;

  // Makes it one part of a longer read, whose timeout counts from `start` instead of from the
  // session's own.
  void JoinRead(Clock::time_point start);

  // Takes the outcome of one wait, and starts whatever is due. An error ends the session.
  absl::Status Step(const std::optional<CallEvent>& event, Clock::duration waited);

  // Whether it has its whole result.
  virtual bool complete() const = 0;

  // Whether, besides, its calls have ended in order, or have had a second to, or time is up.
  bool done() const { return done_; }

  std::chrono::milliseconds max_wait() const { return max_wait_; }
  bool has_reached_a_server() const { return supervisor_.AnyHasAnswered(); }

  // How many of the bytes are done. It never falls.
  virtual uint64_t done_bytes() const = 0;
  virtual uint64_t total_bytes() const = 0;

 protected:
  // The arguments must outlive it.
  Session(ReplicaSet& replicas, const RemoteOptions& options, Network& network)
      : retry_(options.retry),
        network_(network),
        supervisor_(replicas, options, network),
        deadline_(retry_, network.Now()) {}

  Supervisor& supervisor() { return supervisor_; }

  // Each step does this. A session does it too between things that may be slow.
  absl::Status CheckDeadline() const;

 private:
  // Opens or reads on as many calls as it can. It is called only while work remains.
  virtual absl::Status StartCalls() = 0;

  // Each of these answers the Supervisor's event of that name.
  virtual absl::Status OnMessage(const CallEvent& event) = 0;
  virtual absl::Status OnRefused(CallId call, const absl::Status& refusal) = 0;
  virtual void OnLost(CallId call) = 0;

  absl::Status Receive(const CallEvent& event);

  const RetryOptions& retry_;
  Network& network_;
  Supervisor supervisor_;
  Deadline deadline_;
  bool is_part_ = false;
  std::chrono::milliseconds max_wait_ = kTick;
  std::optional<Clock::duration> completed_at_;
  bool done_ = false;
};

}  // namespace tensorwell::client_internal

#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/client/options.h"
#include "tensorwell/client/protocol/network.h"
#include "tensorwell/client/protocol/replica_set.h"
#include "tensorwell/client/protocol/request.h"

namespace tensorwell::client_internal {

// The longest that a driver may wait for an event, since timers are looked at only between waits.
inline constexpr std::chrono::milliseconds kTick(20);

// The longest of any RetryOptions, so that no sum of times overflows.
inline constexpr std::chrono::hours kMaxTimeout(24 * 365);

// Watches over the replicas for one session: which may take work, which have gone silent, when to
// try one again, and when to give up. The session decides what to ask, and asks again for whatever
// a lost call left undone. Not thread-safe.
//
// A replica that fails gets no more work until it answers a health check, so a frozen one delays a
// session once. A quiet call is not a dead one while a slow link is busy, nor while it has
// heartbeats and the time is plausible for the work asked. While a server reads a large request it
// can send no heartbeat, and answers to health checks stand in for them.
//
// Its clock runs only while the driver waits, so a slow consumer is never taken for a silent
// server.
class Supervisor {
 public:
  // This session's view of a replica.
  struct ReplicaState;

  struct Event {
    // After kRefused, the session must Withdraw the call, Reject it or Fail. It comes before any
    // data, unless the server has met a bad element.
    enum Kind : uint8_t { kNothing, kMessage, kRefused, kLost };
    Kind kind = kNothing;
    CallId call = 0;
    absl::Status refusal = {};
  };

  // The arguments must outlive it. Of `options`, it reads `chunk_bytes`, `retry` and `on_retry`,
  // and whether there is `tls`.
  Supervisor(ReplicaSet& replicas, const RemoteOptions& options, Network& network);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();

  // True until the servers' names have had their first look-ups. Until then, only AdvanceClock and
  // Obstacles may be called.
  bool AwaitsAddresses();

  size_t replica_count() const;
  size_t usable_count() const;
  bool has_calls() const { return !attempts_.empty(); }
  bool AnyHasAnswered() const;

  // For a message: the failures since the last progress, and the names that have no address.
  std::vector<absl::Status> Obstacles() const;

  // The usable replica with the fewest calls, if it has at most `max_calls`; or else null.
  ReplicaState* Pick(size_t max_calls = SIZE_MAX);

  // What requests should ask of a server.
  Delivery delivery() const;

  // `work` is the Cost::work that stands between the request, or the Read, and its data.
  CallId Open(ReplicaState& state, Method method, std::string request, uint64_t work);

  // After a message, the session must either Reject it, or Accept it and later Read or Close. A
  // closed call is left to end in order, so that its server does not count it as cancelled.
  void Accept(CallId call);
  void Read(CallId call, uint64_t work);
  void Close(CallId call);

  // Or, if it was a heartbeat, this reads on. That is a sign of life, but no progress.
  // `advanced`: it tells of more work done than the last, so the work's time starts again.
  void AcceptHeartbeat(CallId call, bool advanced = false);

  // Whether the call waits for that Read or Close.
  bool Paused(CallId call) const { return attempts_.at(call).phase == Attempt::kPaused; }

  // Forgets a refused call, so that the session can ask in another way. It is not a failure.
  void Withdraw(CallId call);

  // Ends the call, which is then lost. An error ends the whole session, here and below.
  absl::Status Reject(CallId call, const absl::Status& reason);

  // Ends the call, and returns `reason` as the session's error.
  absl::Status Fail(CallId call, const absl::Status& reason);

  // Counts a wait of the driver's, and returns the time so far.
  Clock::duration AdvanceClock(Clock::duration waited);

  // Says what a driver's event means for the session.
  absl::StatusOr<Event> Receive(const CallEvent& event);

  // Starts the health checks that are due, and ends one call that has been silent for too long.
  // Call it only while work remains, having opened what calls can be.
  absl::StatusOr<Event> CheckTimers();

 private:
  using Duration = Clock::duration;

  // A call that carries work.
  struct Attempt {
    enum Phase : uint8_t { kReading, kPaused, kClosing };
    ReplicaState* state = nullptr;
    Phase phase = kReading;
    bool admitted = false;       // It has sent data.
    bool has_heartbeat = false;  // It has sent one at some time.
    bool seen_working = false;   // It has sent one since its last data.
    Duration asked_at = {};      // When the wait for data began. A busy link starts it again.
    Duration alive_at = {};      // That, or its last heartbeat.
    Duration data_at = {};       // When it was opened, or last had data.
    uint64_t work = 0;
    uint64_t request_bytes = 0;
    uint64_t link_bytes = 0;  // What has crossed its link while it waits for this message.
  };

  void AddReplicas(Duration max_age);
  bool Usable(const ReplicaState& state) const;
  bool Reading(const ReplicaState& state) const;
  bool OutOfTime(const ReplicaState& state) const;
  absl::Status FailIfNoReplicaLeft() const;
  Duration HeartbeatInterval() const;
  Duration SilenceTimeout(const ReplicaState& state) const;

  absl::StatusOr<Event> OnAttemptEvent(const CallEvent& event);
  void OnHealthEvent(ReplicaState& state, const CallEvent& event);
  absl::StatusOr<Event> EndSilentAttempt();
  void RunHealthChecks();
  void SampleTraffic(ReplicaState& state);
  absl::Status CheckLiveness(Attempt& attempt);

  void StartHealthCheck(ReplicaState& state);
  void EndHealthCheck(ReplicaState& state);
  void NoteAnswer(ReplicaState& state);
  Attempt Remove(CallId call);
  void Suspend(ReplicaState& state, const absl::Status& failure);
  void SuspendForLostStatus(ReplicaState& state);

  ReplicaSet& replicas_;
  const RemoteOptions& options_;
  const RetryOptions& retry_;
  Network& network_;
  const size_t rotation_;

  ReplicaSet::Servers servers_;  // Null while it awaits addresses.
  std::vector<std::unique_ptr<ReplicaState>> states_;
  std::map<CallId, Attempt> attempts_;

  Duration now_ = {};
  std::optional<Duration> failing_since_;
  Duration longest_lost_work_ = {};  // Since the session last made progress.
};

}  // namespace tensorwell::client_internal

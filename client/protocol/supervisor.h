#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/client/grpc/transport.h"
#include "tensorwell/client/protocol/messages.h"
#include "tensorwell/client/protocol/replica_set.h"
#include "tensorwell/core/cancellation.h"

namespace tensorwell::client_internal {

// All that a supervisor takes from outside: a Poller's calls, the time and chance. Tests script it.
class Network {
 public:
  static std::unique_ptr<Network> Real();
  virtual ~Network() = default;

  virtual CallId Start(const Replica& replica, Method method, std::string_view request) = 0;
  virtual void Read(CallId call) = 0;
  virtual void Finish(CallId call) = 0;
  virtual void Abandon(CallId call) = 0;
  virtual std::optional<Poller::Event> Poll(std::chrono::milliseconds timeout) = 0;
  virtual void Reconnect(const Replica& replica) = 0;
  virtual uint64_t BytesExchanged(const Replica& replica) = 0;

  virtual Clock::time_point Now() = 0;
  virtual double Jitter() = 0;  // In [0, 1).
};

// Watches over the replicas for one call of a client: which may take work, which have gone silent,
// when to try one again, and when to give up. The caller decides what to ask, and asks again for
// whatever a lost stream left undone. Not thread-safe.
//
// A replica that fails gets no more work until it answers a health check, so a frozen one delays a
// call once. A quiet stream is not a dead one while a slow link is busy, nor while it has
// heartbeats and the time is plausible for the work asked. From a server that sends no heartbeats,
// answers to health checks stand in for them.
//
// Its clock runs only inside Next(), so a slow consumer is never taken for a silent server.
class Supervisor {
 public:
  // This call's view of a replica.
  struct Peer;

  struct Event {
    // kRefused is for a method that older servers lack. Withdraw the stream, or Reject it.
    enum Kind : uint8_t { kNothing, kMessage, kRefused, kLost };
    Kind kind = kNothing;
    CallId stream = 0;
    Pieces message = {};  // Valid until the next call of Next().
    absl::Status refusal = {};
  };

  Supervisor(ReplicaSet& replicas, const Cancellation* cancellation,
             std::unique_ptr<Network> network = Network::Real());
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();

  size_t replica_count() const;
  size_t usable_count() const;

  // The usable replica with the fewest streams, if it has at most `max_streams`; or else null.
  Peer* Pick(size_t max_streams = SIZE_MAX);

  // What requests should ask of a server.
  Delivery delivery() const;

  // Whether, in this call, the replica is to get only GenerateTensor and DigestTensor.
  static bool IsOlder(const Peer& peer);

  // `work` is the Cost::work that stands between the request, or the Read, and its data.
  CallId Open(Peer& peer, Method method, std::string_view request, uint64_t work);

  // After a message, the caller must either Reject it, or Accept it and later Read or Close.
  void Accept(CallId stream);
  void Read(CallId stream, uint64_t work);
  void Close(CallId stream);

  // Or, if it was a heartbeat, this reads on. That is a sign of life, but no progress.
  // `advanced`: it tells of more work done than the last, so the work's time starts again.
  void Beat(CallId stream, bool advanced = false);

  // Forgets a refused stream, so that the caller can ask in another way. It is not a failure.
  void Withdraw(CallId stream, bool peer_is_older);

  // Whether the stream waits for that Read or Close.
  bool Paused(CallId stream) const { return streams_.at(stream).state == Stream::kPaused; }

  // Ends the stream, which is then lost. An error ends the whole call.
  absl::Status Reject(CallId stream, const absl::Status& reason);

  // Waits a moment for an event. Call it only while work remains, having opened what streams it
  // can. An error ends the whole call.
  absl::StatusOr<Event> Next();

  // Lets closed streams end in order, so that servers do not count them as cancelled.
  void Drain();

 private:
  using Duration = Clock::duration;
  struct Stream {
    enum State : uint8_t { kReading, kPaused, kClosing };
    Peer* peer = nullptr;
    State state = kReading;
    bool optional_method = false;
    bool admitted = false;
    bool beats = false;         // It has sent a heartbeat.
    bool seen_working = false;  // Since its last data, a heartbeat or a health check showed life.
    Duration asked_at = {};     // When the wait for data began. A busy link starts it again.
    Duration alive_at = {};     // That, or its last heartbeat.
    Duration data_at = {};      // When it was opened, or last had data.
    uint64_t work = 0;
    uint64_t request_bytes = 0;
    uint64_t link_bytes = 0;  // What has crossed its link while it waits for this message.
  };

  void AddPeers(Clock::duration max_age);
  bool Usable(const Peer& peer) const;
  bool Reading(const Peer& peer) const;
  bool OutOfTime(const Peer& peer) const;
  bool AnyHeard() const;
  absl::Status CheckHope() const;
  Duration Pulse() const;
  Duration SilenceTimeout(const Peer& peer) const;

  std::optional<Poller::Event> Poll();
  absl::StatusOr<Event> OnStreamEvent(const Poller::Event& event);
  void OnProbeEvent(Peer& peer, const Poller::Event& event);
  absl::StatusOr<Event> WatchStreams();
  void WatchPeers();
  void WatchLink(Peer& peer);
  absl::Status CheckLife(Stream& stream);

  void Probe(Peer& peer);
  void EndProbe(Peer& peer);
  void Hear(Peer& peer);
  Stream Remove(CallId stream);
  void Suspend(Peer& peer, const absl::Status& failure);

  ReplicaSet& replicas_;
  const RetryOptions& retry_;
  const Cancellation* const cancellation_;
  size_t rotation_;

  const std::unique_ptr<Network> network_;
  ReplicaSet::Servers servers_;
  std::vector<std::unique_ptr<Peer>> peers_;
  std::map<CallId, Stream> streams_;

  Duration now_ = {};
  std::optional<Duration> failing_since_;
  Duration longest_lost_work_ = {};  // Since the call last made progress.
};

}  // namespace tensorwell::client_internal

#include "tensorwell/client/protocol/supervisor.h"

#include <algorithm>
#include <random>
#include <utility>

#include "tensorwell/client/grpc/traffic.h"
#include "tensorwell/client/protocol/failure.h"
#include "tensorwell/core/status.h"

namespace tensorwell::client_internal {
namespace {

using std::chrono::seconds;

// A replica that answers health checks may take this long for a unit of work: a thousand times
// the usual, as for one of a thousand streams on one core.
constexpr std::chrono::nanoseconds kSlowestWork(300);
constexpr uint64_t kMaxTimedWork = uint64_t{1} << 50;  // Ten years of it. Keeps sums in range.

// A server may be this long over each byte of a request before it can send a first heartbeat.
constexpr uint64_t kWorkPerRequestByte = 4;

// Between heartbeats, at most: well under any proxy's idle timeout.
constexpr std::chrono::milliseconds kLongestPulse(500);
constexpr int kPulsesInASilence = 4;

// A link is busy if it carries more than heartbeats, health checks and handshakes would. That
// excuses a quiet stream until far more has crossed than can have been ahead of its message.
constexpr double kBusyBytesPerSecond = 8000;
constexpr uint64_t kLeastBusyBytes = 2000;
constexpr uint64_t kMaxBytesAhead = uint64_t{64} << 20;

constexpr int kMaxDamagedInARow = 5;
constexpr int kMaxPatience = 64;
constexpr seconds kClosingTime(1);

// How long the result of a look-up serves while a replica is failing.
constexpr seconds kLookupLifetimeInTrouble(1);

Clock::duration PlausibleTime(uint64_t work) {
  return kSlowestWork * static_cast<int64_t>(std::min(work, kMaxTimedWork));
}

// Only damage and refusals keep their codes: the caller did not cancel, or set a deadline.
absl::Status AsReported(const absl::Status& failure) {
  if (absl::IsUnimplemented(failure)) return Annotate(failure, "it is too old, so upgrade it");
  if (absl::IsDataLoss(failure) || absl::IsNotFound(failure)) return failure;
  return absl::UnavailableError(failure.message());
}

class RealNetwork final : public Network {
 public:
  CallId Start(const Replica& replica, Method method, std::string_view request) override {
    return poller_.Start(*replica.channel, method, request);
  }
  void Read(CallId call) override { poller_.Read(call); }
  void Finish(CallId call) override { poller_.Finish(call); }
  void Abandon(CallId call) override { poller_.Abandon(call); }
  std::optional<Poller::Event> Poll(std::chrono::milliseconds timeout) override {
    return poller_.Poll(timeout);
  }
  void Reconnect(const Replica& replica) override { client_internal::Reconnect(*replica.channel); }
  uint64_t BytesExchanged(const Replica& replica) override {
    return BytesExchangedWith(replica.address);
  }
  Clock::time_point Now() override { return Clock::now(); }
  double Jitter() override { return static_cast<double>(std::random_device()()) / 0x1p32; }

 private:
  Poller poller_;
};

}  // namespace

std::unique_ptr<Network> Network::Real() { return std::make_unique<RealNetwork>(); }

struct Supervisor::Peer {
  std::shared_ptr<Replica> replica;
  bool alone = true;  // The only address of its name.

  bool suspect = false;
  bool excluded = false;  // For the rest of this call.
  bool older = false;
  // It answered health checks while a call was silent, so it is a proxy with a frozen server. Were
  // each retry to follow a check, round robin could give that server every call.
  bool retry_unchecked = false;
  bool failed = false;  // Since the call last made progress.
  absl::Status failure = {};
  size_t stream_count = 0;

  // These three start over when the replica sends a good message.
  int failures = 0;
  int damaged = 0;
  int patience = 1;  // Multiplies the timeouts, so that a very slow server gets through in the end.

  Duration heard_at = {};
  Duration retry_at = {};
  CallId probe = 0;  // A health check in flight.
  Duration probe_since = {};

  // The last look at its link, since a stream fell quiet.
  std::optional<uint64_t> link_bytes = {};
  Duration link_seen_at = {};
};

Supervisor::Supervisor(ReplicaSet& replicas, const Cancellation* cancellation,
                       std::unique_ptr<Network> network)
    : replicas_(replicas),
      retry_(replicas.options().retry),
      cancellation_(cancellation),
      rotation_(replicas.NextRotation()),
      network_(std::move(network)) {
  AddPeers(kLookupLifetime);
}

Supervisor::~Supervisor() = default;

void Supervisor::AddPeers(Clock::duration max_age) {
  ReplicaSet::Servers servers = replicas_.Snapshot(max_age);
  if (servers == servers_) return;
  servers_ = std::move(servers);
  for (const NamedServer& server : *servers_) {
    for (const std::shared_ptr<Replica>& replica : server.replicas) {
      if (std::ranges::any_of(peers_, [&](const auto& peer) { return peer->replica == replica; })) {
        continue;
      }
      peers_.push_back(std::make_unique<Peer>(Peer{
          .replica = replica, .alone = server.replicas.size() == 1, .suspect = replica->suspect}));
    }
  }
}

size_t Supervisor::replica_count() const { return peers_.size(); }

size_t Supervisor::usable_count() const {
  return std::ranges::count_if(peers_, [&](const auto& peer) { return Usable(*peer); });
}

bool Supervisor::Usable(const Peer& peer) const {
  return !peer.suspect && !peer.excluded && !(peer.failed && OutOfTime(peer));
}

bool Supervisor::AnyHeard() const {
  return std::ranges::any_of(peers_, [](const auto& peer) { return peer->replica->heard.load(); });
}

bool Supervisor::Reading(const Peer& peer) const {
  return std::ranges::any_of(streams_, [&](const auto& entry) {
    return entry.second.peer == &peer && entry.second.state == Stream::kReading;
  });
}

bool Supervisor::OutOfTime(const Peer& peer) const {
  if (!peer.replica->heard) return now_ >= retry_.connect_timeout;
  return failing_since_ && now_ - *failing_since_ >= retry_.retry_timeout;
}

Supervisor::Duration Supervisor::Pulse() const {
  return std::min<Duration>(Duration(retry_.silence_timeout) / kPulsesInASilence, kLongestPulse);
}

Supervisor::Duration Supervisor::SilenceTimeout(const Peer& peer) const {
  // A retry may outlast the retry timeout only while it is plainly alive.
  if (peer.failed && OutOfTime(peer)) return kPulsesInASilence * Pulse();
  return retry_.silence_timeout * peer.patience;
}

Delivery Supervisor::delivery() const { return {replicas_.options().chunk_bytes, Pulse()}; }

bool Supervisor::IsOlder(const Peer& peer) { return peer.older; }

Supervisor::Peer* Supervisor::Pick(size_t max_streams) {
  Peer* best = nullptr;
  for (size_t i = 0; i < peers_.size(); ++i) {
    Peer& peer = *peers_[(rotation_ + i) % peers_.size()];
    if (peer.stream_count > max_streams || !Usable(peer)) continue;
    if (best == nullptr ||
        std::pair(peer.failed, peer.stream_count) < std::pair(best->failed, best->stream_count)) {
      best = &peer;
    }
  }
  return best;
}

CallId Supervisor::Open(Peer& peer, Method method, std::string_view request, uint64_t work) {
  const CallId id = network_->Start(*peer.replica, method, request);
  streams_[id] = {
      .peer = &peer,
      .optional_method = method == Method::kGenerateTensors || method == Method::kStreamDigest,
      .asked_at = now_,
      .alive_at = now_,
      .data_at = now_,
      .work = work,
      .request_bytes = request.size()};
  ++peer.stream_count;
  return id;
}

void Supervisor::Accept(CallId stream) {
  Stream& state = streams_.at(stream);
  state.admitted = true;
  state.seen_working = false;
  state.data_at = now_;
  Peer& sender = *state.peer;
  sender.failures = 0;
  sender.damaged = 0;
  sender.patience = 1;
  failing_since_.reset();
  longest_lost_work_ = {};
  for (const auto& peer : peers_) peer->failed = false;
}

void Supervisor::Read(CallId stream, uint64_t work) {
  Stream& state = streams_.at(stream);
  state.state = Stream::kReading;
  state.asked_at = now_;
  state.alive_at = now_;
  state.work = work;
  state.link_bytes = 0;
  network_->Read(stream);
}

void Supervisor::Beat(CallId stream, bool advanced) {
  Stream& state = streams_.at(stream);
  state.state = Stream::kReading;
  state.beats = true;
  state.seen_working = true;
  state.alive_at = now_;
  if (advanced) state.asked_at = now_;
  network_->Read(stream);
}

void Supervisor::Withdraw(CallId stream, bool peer_is_older) {
  Remove(stream).peer->older |= peer_is_older;
}

void Supervisor::Close(CallId stream) {
  Stream& state = streams_.at(stream);
  state.state = Stream::kClosing;
  --state.peer->stream_count;
  network_->Finish(stream);
}

Supervisor::Stream Supervisor::Remove(CallId stream) {
  network_->Abandon(stream);
  const Stream state = streams_.extract(stream).mapped();
  if (state.state != Stream::kClosing) --state.peer->stream_count;
  return state;
}

absl::Status Supervisor::Reject(CallId stream, const absl::Status& reason) {
  const Stream state = Remove(stream);
  Peer& peer = *state.peer;
  const Verdict verdict = Judge(reason, state.admitted);
  if (verdict == Verdict::kPermanent) return AtServer(peer.replica->label, reason);

  // Long work shows no progress until it ends. An attempt that got much further than any before it
  // was not failing, but one that is cut at about the same point every time is.
  if (const Duration worked = now_ - state.data_at; state.seen_working) {
    if (2 * worked > 3 * longest_lost_work_) failing_since_.reset();
    longest_lost_work_ = std::max(longest_lost_work_, worked);
  }
  if (absl::IsDataLoss(reason)) ++peer.damaged;
  peer.excluded |= verdict == Verdict::kElsewhere || peer.damaged >= kMaxDamagedInARow;
  Suspend(peer, reason);
  return absl::OkStatus();
}

void Supervisor::Suspend(Peer& peer, const absl::Status& failure) {
  peer.failure = AtServer(peer.replica->label, AsReported(failure));
  // That `localhost` has an address where nothing listens is not news.
  const bool news = peer.failures == 0 && (peer.alone || peer.replica->heard);
  if (news && replicas_.options().on_retry) replicas_.options().on_retry(peer.failure);

  peer.suspect = true;
  peer.failed = true;
  if (!peer.excluded) peer.replica->suspect = true;
  peer.retry_at = now_ + Backoff(retry_, ++peer.failures, network_->Jitter());
  if (!failing_since_) failing_since_ = now_;
}

void Supervisor::Hear(Peer& peer) {
  peer.heard_at = now_;
  peer.replica->heard = true;
}

void Supervisor::Probe(Peer& peer) {
  if (peer.probe != 0) return;
  peer.probe = network_->Start(*peer.replica, Method::kHealthCheck, {});
  peer.probe_since = now_;
  peer.replica->last_probe = network_->Now();
}

void Supervisor::EndProbe(Peer& peer) { network_->Abandon(std::exchange(peer.probe, 0)); }

void Supervisor::OnProbeEvent(Peer& peer, const Poller::Event& event) {
  // A proxy may know nothing of health checks, but its refusal is a sign of life too.
  const absl::Status end = event.end ? Tidy(*event.end) : absl::OkStatus();
  const bool answered = !event.end || Judge(end, false) != Verdict::kRetry;
  absl::Status health = absl::OkStatus();
  if (!answered) health = end;
  if (IsFromProxy(end)) peer.replica->heard = true;
  if (!event.end) health = ReadHealth(Gather(event.message));
  EndProbe(peer);

  if (answered) {
    Hear(peer);
    for (auto& [id, stream] : streams_) stream.seen_working |= stream.peer == &peer;
  }
  if (health.ok()) {
    peer.suspect = false;
    peer.replica->suspect = false;
  } else if (!Reading(peer) && !event.end) {
    // It is draining. A proxy may lead a new connection to another server; and until this one
    // refuses work, it is better than none.
    network_->Reconnect(*peer.replica);
    const bool another_serves = usable_count() > (Usable(peer) ? 1 : 0);
    if (another_serves) {
      Suspend(peer, health);
    } else {
      peer.suspect = false;
    }
  } else if (!Reading(peer)) {
    Suspend(peer, health);
  } else {
    // It may be draining, and yet finish its streams. They decide.
    peer.retry_at = now_ + retry_.max_backoff;
  }
}

void Supervisor::WatchPeers() {
  bool trouble = peers_.empty();
  for (const auto& entry : peers_) {
    Peer& peer = *entry;
    if (peer.excluded) continue;
    trouble |= peer.suspect;
    if (peer.probe != 0) {
      if (now_ - peer.probe_since < retry_.silence_timeout * peer.patience) continue;
      EndProbe(peer);
      if (Reading(peer)) continue;
      network_->Reconnect(*peer.replica);
      Suspend(peer, NoAnswer(retry_.silence_timeout * peer.patience));
    } else if (peer.suspect) {
      // While others serve, a run of short calls shares one probe for each pause.
      const bool due = peer.failures > 0 || usable_count() == 0 ||
                       network_->Now() - peer.replica->last_probe.load() >= retry_.max_backoff;
      if (!due || now_ < peer.retry_at) continue;
      if (std::exchange(peer.retry_unchecked, false) && usable_count() == 0) {
        peer.suspect = false;
      } else {
        Probe(peer);
      }
    } else if (!peer.replica->heard && peer.stream_count == 0) {
      Probe(peer);  // So that silent replicas are all found out at once, not in turn.
    }
  }
  if (trouble) AddPeers(kLookupLifetimeInTrouble);
}

void Supervisor::WatchLink(Peer& peer) {
  const Duration interval = now_ - peer.link_seen_at;
  if (peer.link_bytes && interval < Pulse()) return;
  const uint64_t bytes = network_->BytesExchanged(*peer.replica);
  const uint64_t crossed = bytes - std::min(bytes, peer.link_bytes.value_or(bytes));
  peer.link_bytes = bytes;
  peer.link_seen_at = now_;
  if (crossed < kLeastBusyBytes ||
      static_cast<double>(crossed) <
          kBusyBytesPerSecond * std::chrono::duration<double>(interval).count()) {
    return;
  }
  peer.replica->heard = true;
  for (auto& [id, stream] : streams_) {
    if (stream.peer != &peer || stream.state != Stream::kReading) continue;
    stream.link_bytes += crossed;
    if (stream.link_bytes > stream.request_bytes + kMaxBytesAhead) continue;
    stream.asked_at = now_;
    stream.alive_at = now_;
  }
}

absl::Status Supervisor::CheckLife(Stream& stream) {
  Peer& peer = *stream.peer;
  if (now_ - stream.alive_at >= Pulse() * 3 / 2) WatchLink(peer);  // A heartbeat is overdue.

  const Duration timeout = SilenceTimeout(peer);
  const Duration reading_time = PlausibleTime(kWorkPerRequestByte * stream.request_bytes);
  const Duration work_time = reading_time + PlausibleTime(stream.work);
  // Behind a proxy, another server may be answering the health checks, so they vouch only for a
  // time in which this one could not send a heartbeat.
  Duration vouched = stream.optional_method ? reading_time : work_time;
  vouched = stream.beats ? timeout : std::max(timeout, vouched);
  const Duration silence = now_ - std::max(stream.alive_at, peer.heard_at);
  if (silence >= timeout) return NoAnswer(timeout);

  absl::Status stuck;
  if (now_ - stream.alive_at >= vouched) {
    stuck = NoAnswer(vouched);
  } else if (const Duration most = 2 * timeout + work_time; now_ - stream.asked_at >= most) {
    stuck = absl::UnavailableError("only heartbeats for " + FormatSeconds(most));
  } else if (!stream.beats && silence >= timeout / 4 && now_ >= peer.retry_at) {
    Probe(peer);
  }
  stream.seen_working &= stuck.ok();
  return stuck;
}

absl::StatusOr<Supervisor::Event> Supervisor::WatchStreams() {
  for (auto& [id, stream] : streams_) {
    if (stream.state != Stream::kReading) continue;
    const absl::Status life = CheckLife(stream);
    if (life.ok()) continue;
    Peer& peer = *stream.peer;
    peer.patience = std::min(2 * peer.patience, kMaxPatience);
    peer.retry_unchecked = peer.heard_at > stream.alive_at;
    // The connection may be dead, or a proxy may keep it on a frozen server.
    if (peer.probe != 0) EndProbe(peer);
    network_->Reconnect(*peer.replica);
    Event lost{.kind = Event::kLost, .stream = id};
    TW_RETURN_IF_ERROR(Reject(lost.stream, life));
    return lost;
  }
  return Event{};
}

absl::Status Supervisor::CheckHope() const {
  std::vector<absl::Status> failures;
  for (const auto& peer : peers_) {
    const bool spent = peer->excluded || (peer->failed && OutOfTime(*peer));
    if (!spent || Reading(*peer)) return absl::OkStatus();
    failures.push_back(peer->failure);
  }
  for (const NamedServer& server : *servers_) {
    if (!server.replicas.empty()) continue;
    if (now_ < retry_.connect_timeout) return absl::OkStatus();
    failures.push_back(AtServer(server.name, server.lookup));
  }
  if (!AnyHeard()) return Unreachable(replicas_.options(), failures);
  // Whether a name's other addresses have no server is beside the point.
  failures.clear();
  for (const auto& peer : peers_) {
    if (peer->alone || peer->replica->heard) failures.push_back(peer->failure);
  }
  const bool all_excluded = std::ranges::all_of(
      peers_, [](const auto& peer) { return peer->excluded || !peer->replica->heard; });
  return Combine(all_excluded
                     ? "no server can serve this request"
                     : "gave up after " + FormatSeconds(retry_.retry_timeout) + " without progress",
                 failures);
}

std::optional<Poller::Event> Supervisor::Poll() {
  const Clock::time_point start = network_->Now();
  std::optional<Poller::Event> event = network_->Poll(kTick);
  // Any longer, and it was this process that stood still.
  now_ += std::min<Duration>(network_->Now() - start, 10 * kTick);
  return event;
}

absl::StatusOr<Supervisor::Event> Supervisor::OnStreamEvent(const Poller::Event& event) {
  Stream& stream = streams_.at(event.call);
  if (stream.state == Stream::kClosing) {
    Remove(event.call);
    return Event{};
  }
  if (!event.end) {
    Hear(*stream.peer);
    stream.peer->link_bytes.reset();
    stream.state = Stream::kPaused;
    return Event{.kind = Event::kMessage, .stream = event.call, .message = event.message};
  }
  const absl::Status reason =
      event.end->ok() ? absl::DataLossError("a response ends early") : Tidy(*event.end);
  const bool refused = Judge(reason, false) != Verdict::kRetry;
  if (event.end->ok() || refused) Hear(*stream.peer);
  if (IsFromProxy(reason)) stream.peer->replica->heard = true;
  if (refused && stream.optional_method && !stream.admitted) {
    stream.state = Stream::kPaused;
    return Event{.kind = Event::kRefused, .stream = event.call, .refusal = reason};
  }
  TW_RETURN_IF_ERROR(Reject(event.call, reason));
  return Event{.kind = Event::kLost, .stream = event.call};
}

absl::StatusOr<Supervisor::Event> Supervisor::Next() {
  if (IsCancelled(cancellation_)) return CancelledStatus();
  TW_RETURN_IF_ERROR(CheckHope());
  WatchPeers();
  TW_ASSIGN_OR_RETURN(Event lost, WatchStreams());
  if (lost.kind != Event::kNothing) return lost;

  const std::optional<Poller::Event> event = Poll();
  if (!event) return Event{};
  if (streams_.contains(event->call)) return OnStreamEvent(*event);
  for (const auto& peer : peers_) {
    if (peer->probe == event->call) OnProbeEvent(*peer, *event);
  }
  return Event{};
}

void Supervisor::Drain() {
  const Duration end = now_ + kClosingTime;
  while (!streams_.empty() && now_ < end && !IsCancelled(cancellation_)) {
    if (const std::optional<Poller::Event> event = Poll()) streams_.erase(event->call);
  }
}

}  // namespace tensorwell::client_internal

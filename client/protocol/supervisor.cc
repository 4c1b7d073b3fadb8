#include "tensorwell/client/protocol/supervisor.h"

#include <algorithm>
#include <utility>

#include "tensorwell/client/protocol/failure.h"
#include "tensorwell/client/protocol/responses.h"
#include "tensorwell/core/status.h"

namespace tensorwell::client_internal {
namespace {

// A replica that sends heartbeats may take this long for a unit of work: a thousand times the
// usual, as for one of a thousand streams on one core.
constexpr std::chrono::nanoseconds kSlowestWork(300);
constexpr uint64_t kMaxTimedWork = uint64_t{1} << 50;  // Ten years of it. Keeps sums in range.

// A server may be this long over each byte of a request before it can send a first heartbeat.
constexpr uint64_t kWorkPerRequestByte = 4;

// It is well under any proxy's idle timeout.
constexpr std::chrono::milliseconds kLongestHeartbeatInterval(500);
constexpr int kHeartbeatsInASilence = 4;

// A link is busy if it carries more than heartbeats, health checks and handshakes would. That
// excuses a quiet call until far more has crossed than can have been ahead of its message.
constexpr double kBusyBytesPerSecond = 8000;
constexpr uint64_t kLeastBusyBytes = 2000;
constexpr uint64_t kMaxBytesAhead = uint64_t{64} << 20;

constexpr int kMaxDamagedInARow = 5;
constexpr int kMaxLostStatusesInARow = 4;
constexpr int kMaxTimeoutFactor = 64;

// How long the result of a look-up serves while a replica is failing.
constexpr std::chrono::seconds kLookupLifetimeInTrouble(1);

Clock::duration PlausibleTime(uint64_t work) {
  return kSlowestWork * static_cast<int64_t>(std::min(work, kMaxTimedWork));
}

// Only damage and refusals keep their codes: the caller did not cancel, nor did its time run out.
absl::Status AsReported(const absl::Status& failure) {
  if (absl::IsUnimplemented(failure) || absl::IsInvalidArgument(failure)) {
    return Annotate(absl::UnimplementedError(failure.message()), "it is too old, so upgrade it");
  }
  if (absl::IsDataLoss(failure) || absl::IsNotFound(failure)) return failure;
  return absl::UnavailableError(failure.message());
}

}  // namespace

struct Supervisor::ReplicaState {
  std::shared_ptr<Replica> replica;
  bool alone = true;  // The only address of its name.

  bool suspect = false;
  bool excluded = false;  // For the rest of this session.
  // It answered health checks while a call was silent, so it is a proxy with a frozen server. Were
  // each retry to follow a check, round robin could give that server every call.
  bool retry_unchecked = false;
  // It has been silent, or has failed a health check. A call's failure alone does not show that: a
  // refusal for overload, or an upload's eviction, has the same code as a failure to connect.
  bool seems_absent = false;
  bool failed = false;  // Since the session last made progress.
  absl::Status failure = {};
  size_t call_count = 0;

  // These four start over when the replica sends a good message.
  int failures = 0;
  int damaged = 0;
  int lost_statuses = 0;
  int timeout_factor = 1;  // It grows, so that a very slow server gets through in the end.

  Duration answered_at = {};
  Duration retry_at = {};
  CallId health_check = 0;  // In flight.
  Duration health_check_since = {};

  // The last sample of its traffic, since a call fell quiet.
  std::optional<uint64_t> link_bytes = {};
  Duration link_sampled_at = {};
};

Supervisor::Supervisor(ReplicaSet& replicas, const RemoteOptions& options, Network& network)
    : replicas_(replicas),
      options_(options),
      retry_(options.retry),
      network_(network),
      rotation_(replicas.NextRotation()) {}

Supervisor::~Supervisor() = default;

bool Supervisor::AwaitsAddresses() {
  if (servers_ == nullptr &&
      !replicas_.AwaitsFirstLookups(network_.Now(), retry_.connect_timeout)) {
    AddReplicas(kLookupLifetime);
  }
  return servers_ == nullptr;
}

void Supervisor::AddReplicas(Duration max_age) {
  ReplicaSet::Servers servers = replicas_.Snapshot(network_.Now(), max_age);
  if (servers == servers_) return;
  servers_ = std::move(servers);
  for (const NamedServer& server : *servers_) {
    for (const std::shared_ptr<Replica>& replica : server.replicas) {
      if (std::ranges::any_of(states_, [&](const auto& s) { return s->replica == replica; })) {
        continue;
      }
      states_.push_back(std::make_unique<ReplicaState>(ReplicaState{
          .replica = replica, .alone = server.replicas.size() == 1, .suspect = replica->suspect}));
    }
  }
}

size_t Supervisor::replica_count() const { return states_.size(); }

size_t Supervisor::usable_count() const {
  return std::ranges::count_if(states_, [&](const auto& state) { return Usable(*state); });
}

bool Supervisor::Usable(const ReplicaState& state) const {
  return !state.suspect && !state.excluded && !OutOfTime(state);
}

bool Supervisor::AnyHasAnswered() const {
  return std::ranges::any_of(states_,
                             [](const auto& state) { return state->replica->has_answered.load(); });
}

std::vector<absl::Status> Supervisor::Obstacles() const {
  std::vector<absl::Status> obstacles;
  for (const auto& state : states_) {
    if (state->failed) obstacles.push_back(state->failure);
  }
  const ReplicaSet::Servers servers = replicas_.Snapshot(network_.Now(), kLookupLifetime);
  for (const NamedServer& server : *servers) {
    if (server.replicas.empty()) obstacles.push_back(AtServer(server.name, server.lookup));
  }
  return obstacles;
}

bool Supervisor::Reading(const ReplicaState& state) const {
  return std::ranges::any_of(attempts_, [&](const auto& entry) {
    return entry.second.state == &state && entry.second.phase == Attempt::kReading;
  });
}

bool Supervisor::OutOfTime(const ReplicaState& state) const {
  if (!state.failed) return false;
  if (!state.replica->has_answered) return state.seems_absent && now_ >= retry_.connect_timeout;
  return failing_since_ && now_ - *failing_since_ >= retry_.retry_timeout;
}

Supervisor::Duration Supervisor::HeartbeatInterval() const {
  return std::min<Duration>(Duration(retry_.silence_timeout) / kHeartbeatsInASilence,
                            kLongestHeartbeatInterval);
}

Supervisor::Duration Supervisor::SilenceTimeout(const ReplicaState& state) const {
  // A retry may outlast the retry timeout only while it is plainly alive.
  if (OutOfTime(state)) return kHeartbeatsInASilence * HeartbeatInterval();
  return retry_.silence_timeout * state.timeout_factor;
}

Delivery Supervisor::delivery() const { return {options_.chunk_bytes, HeartbeatInterval()}; }

Supervisor::ReplicaState* Supervisor::Pick(size_t max_calls) {
  ReplicaState* best = nullptr;
  for (size_t i = 0; i < states_.size(); ++i) {
    ReplicaState& state = *states_[(rotation_ + i) % states_.size()];
    if (state.call_count > max_calls || !Usable(state)) continue;
    if (best == nullptr ||
        std::pair(state.failed, state.call_count) < std::pair(best->failed, best->call_count)) {
      best = &state;
    }
  }
  return best;
}

CallId Supervisor::Open(ReplicaState& state, Method method, std::string request, uint64_t work) {
  const Attempt attempt = {.state = &state,
                           .asked_at = now_,
                           .alive_at = now_,
                           .data_at = now_,
                           .work = work,
                           .request_bytes = request.size()};
  const CallId call = network_.Start(*state.replica, method, std::move(request));
  attempts_[call] = attempt;
  ++state.call_count;
  return call;
}

void Supervisor::Accept(CallId call) {
  Attempt& attempt = attempts_.at(call);
  attempt.admitted = true;
  attempt.seen_working = false;
  attempt.data_at = now_;
  ReplicaState& sender = *attempt.state;
  sender.failures = sender.damaged = sender.lost_statuses = 0;
  sender.timeout_factor = 1;
  failing_since_.reset();
  longest_lost_work_ = {};
  for (const auto& state : states_) state->failed = false;
}

void Supervisor::Read(CallId call, uint64_t work) {
  Attempt& attempt = attempts_.at(call);
  attempt.phase = Attempt::kReading;
  attempt.asked_at = now_;
  attempt.alive_at = now_;
  attempt.work = work;
  attempt.link_bytes = 0;
  network_.Read(call);
}

void Supervisor::AcceptHeartbeat(CallId call, bool advanced) {
  Attempt& attempt = attempts_.at(call);
  attempt.phase = Attempt::kReading;
  attempt.has_heartbeat = true;
  attempt.seen_working = true;
  attempt.alive_at = now_;
  if (advanced) attempt.asked_at = now_;
  network_.Read(call);
}

void Supervisor::Withdraw(CallId call) { Remove(call); }

void Supervisor::Close(CallId call) {
  Attempt& attempt = attempts_.at(call);
  attempt.phase = Attempt::kClosing;
  --attempt.state->call_count;
  network_.Finish(call);
}

Supervisor::Attempt Supervisor::Remove(CallId call) {
  network_.Abandon(call);
  const Attempt attempt = attempts_.extract(call).mapped();
  if (attempt.phase != Attempt::kClosing) --attempt.state->call_count;
  return attempt;
}

absl::Status Supervisor::Fail(CallId call, const absl::Status& reason) {
  return AtServer(Remove(call).state->replica->label, reason);
}

absl::Status Supervisor::Reject(CallId call, const absl::Status& reason) {
  const Recovery recovery = RecoveryFrom(reason, attempts_.at(call).admitted);
  if (recovery == Recovery::kNone) return Fail(call, reason);
  const Attempt attempt = Remove(call);
  ReplicaState& state = *attempt.state;

  // Asking again at once is likely to get the status, which may call for something else.
  if (!attempt.admitted && IsLostProxyStatus(reason)) {
    state.replica->has_answered = true;
    if (++state.lost_statuses <= kMaxLostStatusesInARow) return absl::OkStatus();
    SuspendForLostStatus(state);
    return absl::OkStatus();
  }
  // Long work shows no progress until it ends. An attempt that got much further than any before it
  // was not failing, but one that is cut at about the same point every time is.
  if (const Duration worked = now_ - attempt.data_at; attempt.seen_working) {
    if (2 * worked > 3 * longest_lost_work_) failing_since_.reset();
    longest_lost_work_ = std::max(longest_lost_work_, worked);
  }
  if (absl::IsDataLoss(reason)) ++state.damaged;
  state.excluded |= recovery == Recovery::kElsewhere || state.damaged >= kMaxDamagedInARow;
  Suspend(state, reason);
  return absl::OkStatus();
}

void Supervisor::Suspend(ReplicaState& state, const absl::Status& failure) {
  state.failure = AtServer(state.replica->label, AsReported(failure));
  // That `localhost` has an address where nothing listens is not news.
  const bool news = state.failures == 0 && (state.alone || state.replica->has_answered);
  if (news && options_.on_retry) options_.on_retry(state.failure);

  state.suspect = true;
  state.failed = true;
  if (!state.excluded) state.replica->suspect = true;
  state.retry_at = now_ + Backoff(retry_, ++state.failures, network_.Jitter());
  if (!failing_since_) failing_since_ = now_;
}

void Supervisor::SuspendForLostStatus(ReplicaState& state) {
  // An earlier page whose status was kept says more.
  const absl::Status earlier = state.failure;
  Suspend(state,
          absl::UnavailableError("a proxy answers with a page that is not gRPC; see its log"));
  if (IsFromProxy(earlier)) state.failure = earlier;
}

void Supervisor::NoteAnswer(ReplicaState& state) {
  state.answered_at = now_;
  state.replica->has_answered = true;
}

void Supervisor::StartHealthCheck(ReplicaState& state) {
  if (state.health_check != 0) return;
  state.health_check = network_.Start(*state.replica, Method::kHealthCheck, {});
  state.health_check_since = now_;
  state.replica->last_health_check = network_.Now();
}

void Supervisor::EndHealthCheck(ReplicaState& state) {
  network_.Abandon(std::exchange(state.health_check, 0));
}

void Supervisor::OnHealthEvent(ReplicaState& state, const CallEvent& event) {
  // A proxy may know nothing of health checks, but its refusal is a sign of life too.
  const absl::Status end = event.end ? CleanStatus(*event.end) : absl::OkStatus();
  const bool answered = !event.end || RecoveryFrom(end, false) != Recovery::kRetry;
  absl::Status health = answered ? absl::OkStatus() : end;
  if (!event.end) health = ReadHealth(event.message);
  EndHealthCheck(state);

  if (IsFromProxy(end) || IsLostProxyStatus(end)) state.replica->has_answered = true;
  if (answered) NoteAnswer(state);
  if (health.ok()) {
    state.suspect = false;
    state.replica->suspect = false;
  } else if (Reading(state)) {
    // It may be draining, and yet finish its calls. They decide.
    state.retry_at = now_ + retry_.max_backoff;
  } else if (answered) {
    // It is draining. A proxy may lead a new connection to another server; and until this one
    // refuses work, it is better than none.
    network_.Reconnect(*state.replica);
    const bool another_serves = usable_count() > (Usable(state) ? 1 : 0);
    if (another_serves) {
      Suspend(state, health);
    } else {
      state.suspect = false;
    }
  } else if (IsLostProxyStatus(end)) {
    SuspendForLostStatus(state);
  } else {
    state.seems_absent = true;
    Suspend(state, health);
  }
}

void Supervisor::RunHealthChecks() {
  bool trouble = states_.empty();
  for (const auto& entry : states_) {
    ReplicaState& state = *entry;
    if (state.excluded) continue;
    trouble |= state.suspect;
    if (state.health_check != 0) {
      const Duration timeout = retry_.silence_timeout * state.timeout_factor;
      if (now_ - state.health_check_since < timeout) continue;
      EndHealthCheck(state);
      if (Reading(state)) continue;
      network_.Reconnect(*state.replica);
      state.seems_absent = true;
      Suspend(state, NoAnswer(timeout));
    } else if (state.suspect) {
      // While others serve, a run of short sessions shares one health check for each pause.
      const bool due =
          state.failures > 0 || usable_count() == 0 ||
          network_.Now() - state.replica->last_health_check.load() >= retry_.max_backoff;
      if (!due || now_ < state.retry_at) continue;
      if (std::exchange(state.retry_unchecked, false) && usable_count() == 0) {
        state.suspect = false;
      } else {
        StartHealthCheck(state);
      }
    } else if (!state.replica->has_answered && state.call_count == 0) {
      StartHealthCheck(state);  // So that silent replicas are all found out at once, not in turn.
    }
  }
  if (trouble) AddReplicas(kLookupLifetimeInTrouble);
}

void Supervisor::SampleTraffic(ReplicaState& state) {
  const Duration interval = now_ - state.link_sampled_at;
  if (state.link_bytes && interval < HeartbeatInterval()) return;
  const uint64_t bytes = network_.BytesExchanged(*state.replica);
  const uint64_t crossed = bytes - std::min(bytes, state.link_bytes.value_or(bytes));
  state.link_bytes = bytes;
  state.link_sampled_at = now_;
  if (crossed < kLeastBusyBytes ||
      static_cast<double>(crossed) <
          kBusyBytesPerSecond * std::chrono::duration<double>(interval).count()) {
    return;
  }
  state.replica->has_answered = true;
  for (auto& [call, attempt] : attempts_) {
    if (attempt.state != &state || attempt.phase != Attempt::kReading) continue;
    attempt.link_bytes += crossed;
    if (attempt.link_bytes > attempt.request_bytes + kMaxBytesAhead) continue;
    attempt.asked_at = now_;
    attempt.alive_at = now_;
  }
}

absl::Status Supervisor::CheckLiveness(Attempt& attempt) {
  ReplicaState& state = *attempt.state;
  const bool heartbeat_is_overdue = now_ - attempt.alive_at >= HeartbeatInterval() * 3 / 2;
  if (heartbeat_is_overdue) SampleTraffic(state);

  const Duration timeout = SilenceTimeout(state);
  const Duration silence = now_ - std::max(attempt.alive_at, state.answered_at);
  if (silence >= timeout) return NoAnswer(timeout);

  // Behind a proxy, another server may be answering the health checks, so they vouch only for a
  // time in which this one could not send a heartbeat.
  const Duration reading_time = PlausibleTime(kWorkPerRequestByte * attempt.request_bytes);
  const Duration vouched = attempt.has_heartbeat ? timeout : std::max(timeout, reading_time);
  const Duration most = 2 * timeout + reading_time + PlausibleTime(attempt.work);
  absl::Status stuck;
  if (now_ - attempt.alive_at >= vouched) {
    stuck = NoAnswer(vouched);
  } else if (now_ - attempt.asked_at >= most) {
    stuck = absl::UnavailableError("only heartbeats for " + FormatSeconds(most));
  } else if (!attempt.has_heartbeat && silence >= timeout / 4 && now_ >= state.retry_at) {
    StartHealthCheck(state);
  }
  attempt.seen_working &= stuck.ok();
  return stuck;
}

absl::StatusOr<Supervisor::Event> Supervisor::EndSilentAttempt() {
  for (auto& [call, attempt] : attempts_) {
    if (attempt.phase != Attempt::kReading) continue;
    const absl::Status liveness = CheckLiveness(attempt);
    if (liveness.ok()) continue;
    ReplicaState& state = *attempt.state;
    state.timeout_factor = std::min(2 * state.timeout_factor, kMaxTimeoutFactor);
    state.retry_unchecked = state.answered_at > attempt.alive_at;
    state.seems_absent = true;
    // The connection may be dead, or a proxy may keep it on a frozen server.
    if (state.health_check != 0) EndHealthCheck(state);
    network_.Reconnect(*state.replica);
    Event lost{.kind = Event::kLost, .call = call};
    TW_RETURN_IF_ERROR(Reject(lost.call, liveness));
    return lost;
  }
  return Event{};
}

absl::Status Supervisor::FailIfNoReplicaLeft() const {
  std::vector<absl::Status> failures;
  for (const auto& state : states_) {
    if (!(state->excluded || OutOfTime(*state)) || Reading(*state)) return absl::OkStatus();
    failures.push_back(state->failure);
  }
  for (const NamedServer& server : *servers_) {
    if (!server.replicas.empty()) continue;
    if (now_ < retry_.connect_timeout) return absl::OkStatus();
    failures.push_back(AtServer(server.name, server.lookup));
  }
  if (!AnyHasAnswered()) return Unreachable(options_, failures);
  // Whether a name's other addresses have no server is beside the point.
  failures.clear();
  for (const auto& state : states_) {
    if (state->alone || state->replica->has_answered) failures.push_back(state->failure);
  }
  const bool all_excluded = std::ranges::all_of(
      states_, [](const auto& state) { return state->excluded || !state->replica->has_answered; });
  return Combine(all_excluded
                     ? "no server can serve this request"
                     : "gave up after " + FormatSeconds(retry_.retry_timeout) + " without progress",
                 failures);
}

absl::StatusOr<Supervisor::Event> Supervisor::OnAttemptEvent(const CallEvent& event) {
  Attempt& attempt = attempts_.at(event.call);
  ReplicaState& state = *attempt.state;
  if (attempt.phase == Attempt::kClosing) {
    Remove(event.call);
    return Event{};
  }
  attempt.phase = Attempt::kPaused;
  if (!event.end) {
    NoteAnswer(state);
    state.link_bytes.reset();
    return Event{.kind = Event::kMessage, .call = event.call};
  }
  const absl::Status reason =
      event.end->ok() ? absl::DataLossError("a response ends early") : CleanStatus(*event.end);
  const bool refused = RecoveryFrom(reason, false) != Recovery::kRetry;
  if (event.end->ok() || refused) NoteAnswer(state);
  if (IsFromProxy(reason)) state.replica->has_answered = true;
  if ((refused && !attempt.admitted) || IsBadElement(reason))
    return Event{Event::kRefused, event.call, reason};
  TW_RETURN_IF_ERROR(Reject(event.call, reason));
  return Event{.kind = Event::kLost, .call = event.call};
}

Clock::duration Supervisor::AdvanceClock(Clock::duration waited) {
  // Any longer, and it was this process that stood still.
  return now_ += std::min<Duration>(waited, 10 * kTick);
}

absl::StatusOr<Supervisor::Event> Supervisor::Receive(const CallEvent& event) {
  if (attempts_.contains(event.call)) return OnAttemptEvent(event);
  for (const auto& state : states_) {
    if (state->health_check == event.call) OnHealthEvent(*state, event);
  }
  return Event{};
}

absl::StatusOr<Supervisor::Event> Supervisor::CheckTimers() {
  TW_RETURN_IF_ERROR(FailIfNoReplicaLeft());
  RunHealthChecks();
  return EndSilentAttempt();
}

}  // namespace tensorwell::client_internal

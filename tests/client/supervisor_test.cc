// The rules for failing replicas, on a scripted network. Every time here is the script's own.

#include "tensorwell/client/protocol/supervisor.h"

#include <functional>
#include <future>
#include <limits>

#include "gmock/gmock.h"
#include "tensorwell/client/protocol/session.h"
#include "tensorwell/core/status.h"
#include "tensorwell/tests/client/scripted_network.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell::client_internal {
namespace {

using namespace std::chrono_literals;
using test::Fails;
using test::Must;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Code = absl::StatusCode;

constexpr Clock::time_point kForever = Clock::time_point::max();
constexpr uint64_t kLongWork = 1'000'000'000;  // Plausibly 300 s.
constexpr size_t kLargeRequest = 60'000'000;   // Plausibly 72 s to read.

struct Work {
  int messages = 1;
  uint64_t cost = 0;
  size_t request_bytes = 0;
  bool advances = false;  // What its heartbeats say.
  // Gets each message's number. An error rejects the message.
  std::function<absl::Status(int)> on_message = [](int) { return absl::OkStatus(); };
  std::function<void()> on_heartbeat = [] {};
  std::optional<Clock::time_point> read_start = {};  // If it is a part of a longer read.
};

// Takes the messages of its work, whatever they hold.
class ScriptedSession final : public Session {
 public:
  ScriptedSession(ReplicaSet& replicas, const RemoteOptions& options, Network& network, Work work)
      : Session(replicas, options, network), work_(std::move(work)) {}

  bool complete() const override { return done_ == work_.messages; }
  uint64_t done_bytes() const override { return done_; }
  uint64_t total_bytes() const override { return work_.messages; }

 private:
  absl::Status StartCalls() override {
    if (Supervisor::ReplicaState* replica = call_ == 0 ? supervisor().Pick() : nullptr) {
      call_ = supervisor().Open(*replica, Method::kGenerateTensor,
                                std::string(work_.request_bytes, 0), work_.cost);
    }
    return absl::OkStatus();
  }

  absl::Status OnMessage(const CallEvent& event) override {
    if (ScriptedNetwork::IsHeartbeat(event.message)) {
      work_.on_heartbeat();
      supervisor().AcceptHeartbeat(call_, work_.advances);
    } else if (const absl::Status fault = work_.on_message(done_); !fault.ok()) {
      return OnRefused(call_, fault);
    } else {
      supervisor().Accept(call_);
      ++done_;
      complete() ? supervisor().Close(call_) : supervisor().Read(call_, work_.cost);
    }
    return absl::OkStatus();
  }

  absl::Status OnRefused(CallId /*call*/, const absl::Status& refusal) override {
    return supervisor().Reject(std::exchange(call_, 0), refusal);
  }
  void OnLost(CallId /*call*/) override { call_ = 0; }

  const Work work_;
  CallId call_ = 0;
  int done_ = 0;
};

class SupervisorTest : public ::testing::Test {
 protected:
  // The host "both" has an IPv6 and an IPv4 address. No connection is ever made.
  void Connect(const std::vector<std::string>& names, const RetryOptions& retry = {}) {
    const auto look_up = [](const std::string&) {
      std::promise<ReplicaSet::Addresses> addresses;
      addresses.set_value(std::vector<std::string>{"::1", "127.0.0.1"});
      return addresses.get_future();
    };
    const auto note = [this](const absl::Status& failure) {
      retries_.emplace_back(failure.message());
    };
    options_ = {.retry = retry, .on_retry = note};
    replicas_.emplace(Must(internal::ParseEndpoints(names)), ReplicaSet::Driver{look_up});
    StartWith(0);
  }

  // Makes the next call prefer this one of two replicas.
  void StartWith(size_t replica) {
    while ((replicas_->NextRotation() + 1) % 2 != replica) {
    }
  }

  // One session, on one call at a time.
  absl::Status Fetch(const Work& work = {}) {
    started_ = script_.now;
    ScriptedNetwork network(script_);
    ScriptedSession session(*replicas_, options_, network, work);
    if (work.read_start) session.JoinRead(*work.read_start);
    TW_RETURN_IF_ERROR(session.Step(std::nullopt, {}));
    for (int steps = 0; !session.done(); ++steps) {
      if (steps == 1'000'000) return absl::InternalError("it neither finished nor gave up");
      const Clock::time_point start = script_.now;
      const std::optional<CallEvent> event = network.Poll(session.max_wait());
      TW_RETURN_IF_ERROR(session.Step(event, script_.now - start));
    }
    return absl::OkStatus();
  }

  // That the last call took.
  double Seconds() const { return std::chrono::duration<double>(script_.now - started_).count(); }

  const std::string a_name_ = "127.0.0.1:1";
  const std::string b_name_ = "127.0.0.1:2";
  Script script_;
  ScriptedServer& a_ = script_.servers[a_name_];
  ScriptedServer& b_ = script_.servers[b_name_];
  RemoteOptions options_;
  std::vector<std::string> retries_;
  std::optional<ReplicaSet> replicas_;
  Clock::time_point started_;
};

TEST_F(SupervisorTest, AHealthyCallUsesOneStreamAndEndsItInOrder) {
  Connect({a_name_});
  Must(Fetch({.messages = 3}));
  EXPECT_EQ(a_.streams, 1);
  EXPECT_THAT(a_.health_checks, IsEmpty());
  EXPECT_EQ(script_.abandoned_streams, 0);
  EXPECT_THAT(retries_, IsEmpty());
}

TEST_F(SupervisorTest, PicksTheLeastBusyReplicaWithinTheLimit) {
  Connect({a_name_, b_name_});
  ScriptedNetwork network(script_);
  Supervisor supervisor(*replicas_, options_, network);
  ASSERT_FALSE(supervisor.AwaitsAddresses());
  const CallId first = supervisor.Open(*supervisor.Pick(), Method::kGenerateTensor, {}, 0);
  supervisor.Open(*supervisor.Pick(), Method::kGenerateTensor, {}, 0);
  EXPECT_EQ(std::pair(a_.streams, b_.streams), std::pair(1, 1));
  EXPECT_EQ(supervisor.Pick(0), nullptr);

  EXPECT_EQ(Must(supervisor.Receive(*network.Poll(kTick))).call, first);
  EXPECT_TRUE(supervisor.Paused(first));
  supervisor.Accept(first);
  supervisor.Close(first);
  supervisor.Open(*supervisor.Pick(0), Method::kGenerateTensor, {}, 0);
  EXPECT_EQ(std::pair(a_.streams, b_.streams), std::pair(2, 1));
}

TEST_F(SupervisorTest, AServerNeverReachedIsTriedForTheConnectTimeoutWithGrowingPauses) {
  Connect({a_name_});
  a_.down_until = kForever;
  EXPECT_TRUE(Fails(Fetch(), "no server is reachable", Code::kUnavailable));
  EXPECT_NEAR(Seconds(), 3, 0.05);
  EXPECT_EQ(a_.streams, 1);
  EXPECT_THAT(retries_, ElementsAre(HasSubstr("refused")));

  // With no jitter a pause is half its limit. It ends at the next tick.
  const std::vector<Clock::duration> pauses = {25ms, 50ms, 100ms, 200ms, 400ms, 500ms, 500ms};
  Clock::time_point last = started_;
  for (size_t i = 0; i < pauses.size(); ++i) {
    const Clock::duration pause = a_.health_checks.at(i) - std::exchange(last, a_.health_checks[i]);
    EXPECT_TRUE(pause >= pauses[i] && pause <= pauses[i] + kTick + 1ms) << i;
  }
}

TEST_F(SupervisorTest, AServerOnceReachedIsTriedForTheRetryTimeout) {
  Connect({a_name_});
  Must(Fetch());
  a_.down_until = kForever;
  EXPECT_TRUE(Fails(Fetch(), "gave up after 30 s", Code::kUnavailable));
  EXPECT_NEAR(Seconds(), 30, 0.05);
  a_.down_until = {};
  Must(Fetch());
}

TEST_F(SupervisorTest, ProgressStartsTheRetryTimeoutAgain) {
  Connect({a_name_});
  const auto go_down = [&](int) {
    a_.down_until = script_.now + 25s;
    return absl::OkStatus();
  };
  Must(Fetch({.messages = 4, .on_message = go_down}));
  EXPECT_EQ(a_.streams, 4);
  EXPECT_EQ(retries_.size(), 3);
}

TEST_F(SupervisorTest, WithNoTimeToConnectEveryAddressOfANameStillGetsATry) {
  script_.servers["[::1]:1"].down_until = kForever;
  for (const size_t first : {0, 1}) {
    Connect({"both:1"}, {.connect_timeout = 0s});
    StartWith(first);
    a_.frozen_until = script_.now + 1s;  // The refusal comes first.
    Must(Fetch());
  }
  EXPECT_EQ(script_.servers["[::1]:1"].streams, 1);
  EXPECT_THAT(retries_, IsEmpty());
}

TEST_F(SupervisorTest, AFrozenReplicaDelaysOneCallOnlyAndIsUsedAgainOnceItAnswers) {
  Connect({a_name_, b_name_});
  a_.frozen_until = kForever;
  Must(Fetch());
  EXPECT_NEAR(Seconds(), 5, 0.05);
  const size_t checks = a_.health_checks.size();
  for (int i = 0; i < 10; ++i) {
    Must(Fetch());
    EXPECT_LT(Seconds(), 0.01);
  }
  EXPECT_EQ(a_.streams, 1);
  EXPECT_EQ(a_.health_checks.size(), checks + 1);
  EXPECT_THAT(retries_, ElementsAre("server 127.0.0.1:1: no answer for 5 s"));

  a_.frozen_until = {};
  b_.work_time = 100ms;  // Time for a health check.
  script_.now += 1s;
  for (int i = 0; i < 3; ++i) Must(Fetch({.messages = 3}));
  EXPECT_EQ(a_.streams, 2);
}

TEST_F(SupervisorTest, FrozenReplicasAreFoundOutTogether) {
  Connect({a_name_, b_name_});
  a_.frozen_until = b_.frozen_until = kForever;
  EXPECT_TRUE(Fails(Fetch(), "127.0.0.1:2: no answer for 5 s", Code::kUnavailable));
  EXPECT_NEAR(Seconds(), 5, 0.1);
}

TEST_F(SupervisorTest, ASlowConsumerIsNotASilentServer) {
  Connect({a_name_});
  a_.work_time = 100ms;
  const auto dawdle = [&](int) {
    script_.now += 1h;
    return absl::OkStatus();
  };
  Must(Fetch({.messages = 3, .on_message = dawdle}));
  EXPECT_EQ(a_.streams, 1);
  EXPECT_THAT(retries_, IsEmpty());
}

TEST_F(SupervisorTest, NorIsAProcessThatStoodStill) {
  Connect({a_name_});
  script_.stall = 1h;
  a_.frozen_until = script_.now + 1h + 1s;
  Must(Fetch());
  EXPECT_THAT(retries_, IsEmpty());
}

TEST_F(SupervisorTest, HealthChecksVouchOnlyWhileALargeRequestMayBeBeingRead) {
  Connect({a_name_});
  a_.work_time = 60s;
  Must(Fetch({.request_bytes = kLargeRequest}));
  EXPECT_EQ(a_.streams, 1);
  EXPECT_THAT(retries_, IsEmpty());

  EXPECT_TRUE(Fails(Fetch({.cost = kLongWork}), "gave up after 30 s", Code::kUnavailable));
  EXPECT_THAT(retries_, ElementsAre(HasSubstr("no answer for 5 s")));
}

TEST_F(SupervisorTest, TimeoutsGrowUntilASlowServerGetsThrough) {
  Connect({a_name_});
  a_.work_time = 8s;
  Must(Fetch());
  EXPECT_EQ(a_.streams, 2);
}

TEST_F(SupervisorTest, ADrainingReplicaFinishesItsStream) {
  Connect({a_name_, b_name_});
  a_.serving = false;
  a_.work_time = 8s;
  Must(Fetch({.request_bytes = kLargeRequest}));
  EXPECT_FALSE(a_.health_checks.empty());
  EXPECT_EQ(b_.streams, 0);
  EXPECT_THAT(retries_, IsEmpty());
}

TEST_F(SupervisorTest, ARefusalEndsTheCallAtOnce) {
  Connect({a_name_, b_name_});
  a_.ends_streams_with = absl::ResourceExhaustedError("too large");
  EXPECT_TRUE(Fails(Fetch(), "127.0.0.1:1: too large", Code::kResourceExhausted));
  EXPECT_EQ(b_.streams, 0);
}

TEST_F(SupervisorTest, AReplicaThatIsTooOldIsLeftOutOfThatCallOnly) {
  Connect({a_name_, b_name_});
  a_.ends_streams_with = absl::UnimplementedError("too old");
  Must(Fetch());
  StartWith(0);
  b_.ends_streams_with = absl::InvalidArgumentError("dist is unknown");
  EXPECT_TRUE(Fails(Fetch(), "no server can serve", Code::kUnimplemented));
  EXPECT_EQ(std::pair(a_.streams, b_.streams), std::pair(2, 2));
}

TEST_F(SupervisorTest, OnlyFiveDamagedMessagesInARowEndAReplica) {
  Connect({a_name_});
  int count = 0;
  const auto four_in_five = [&](int) {
    return ++count % 5 == 0 ? absl::OkStatus() : absl::DataLossError("checksum");
  };
  Must(Fetch({.messages = 3, .on_message = four_in_five}));

  a_ = {.ends_streams_with = absl::OkStatus()};
  EXPECT_TRUE(Fails(Fetch(), "ends early", Code::kDataLoss));
  EXPECT_EQ(a_.streams, 5);
}

TEST_F(SupervisorTest, WorkThatIsCutAgainAndAgainGivesUpOnTime) {
  Connect({a_name_}, {.retry_timeout = 3s});
  a_ = {.work_time = 60s, .heartbeat = 500ms, .cuts_after = 2s};
  EXPECT_TRUE(
      Fails(Fetch({.cost = kLongWork, .advances = true}), "gave up after 3 s", Code::kUnavailable));
  EXPECT_EQ(a_.streams, 3);
  EXPECT_NEAR(Seconds(), 6, 0.3);
}

TEST_F(SupervisorTest, ARetryThatIsAliveMayOutlastTheRetryTimeout) {
  Connect({a_name_}, {.retry_timeout = 3s});
  a_ = {.work_time = 60s, .heartbeat = 500ms};
  int attempts = 0;
  const auto lose_one = [&](int) {
    return ++attempts == 1 ? absl::UnavailableError("lost") : absl::OkStatus();
  };
  Must(Fetch({.cost = kLongWork, .on_message = lose_one}));
  EXPECT_EQ(a_.streams, 2);
}

TEST_F(SupervisorTest, ARetryThatIsSilentMayNot) {
  Connect({a_name_}, {.retry_timeout = 3s});
  a_.streams_frozen = true;
  EXPECT_TRUE(Fails(Fetch(), "gave up after 3 s", Code::kUnavailable));
  EXPECT_NEAR(Seconds(), 5 + 3, 0.1);
}

TEST_F(SupervisorTest, WorkThatGetsMuchFurtherEachTimeIsNotFailing) {
  Connect({a_name_}, {.retry_timeout = 3s});
  a_ = {.work_time = 10s, .heartbeat = 500ms};
  const auto lose = [&](int) {
    a_.work_time *= 2;
    return a_.streams < 4 ? absl::UnavailableError("lost") : absl::OkStatus();
  };
  Must(Fetch({.cost = kLongWork, .on_message = lose}));
}

TEST_F(SupervisorTest, HeartbeatsKeepAStreamAliveWhileItsTimeIsPlausibleOrItAdvances) {
  Connect({a_name_});
  a_ = {.work_time = 200s, .heartbeat = 500ms};
  Must(Fetch({.cost = kLongWork}));
  Must(Fetch({.cost = std::numeric_limits<uint64_t>::max()}));
  Must(Fetch({.advances = true}));
  EXPECT_EQ(a_.streams, 3);
  EXPECT_THAT(a_.health_checks, IsEmpty());
  EXPECT_TRUE(Fails(Fetch(), "only heartbeats", Code::kUnavailable));
}

TEST_F(SupervisorTest, HealthChecksDoNotVouchForAStreamWhoseHeartbeatsStop) {
  Connect({a_name_}, {.retry_timeout = 0s});
  a_ = {.work_time = 2s, .heartbeat = 500ms};
  const auto freeze = [&] {
    a_.streams_frozen = true;
    started_ = script_.now;
  };
  EXPECT_TRUE(
      Fails(Fetch({.cost = kLongWork, .request_bytes = kLargeRequest, .on_heartbeat = freeze}),
            "no answer for 5 s", Code::kUnavailable));
  EXPECT_NEAR(Seconds(), 5, 0.05);
  EXPECT_EQ(a_.reconnections, 1);
}

TEST_F(SupervisorTest, AServerThatEvictsAFirstUploadHasBeenReached) {
  Connect({a_name_});
  a_ = {.work_time = 60s, .cuts_after = 4s, .checks_frozen = true};
  options_.on_retry = [&](const absl::Status&) { a_ = {}; };
  Must(Fetch());
  EXPECT_NEAR(Seconds(), 4, 0.1);
}

TEST_F(SupervisorTest, AStreamIsNotSilentWhileASlowLinkCarriesItsMessage) {
  Connect({a_name_}, {.retry_timeout = 0s});
  a_ = {.frozen_until = script_.now + 60s, .link_bytes_per_second = 125'000};
  Must(Fetch());
  EXPECT_EQ(a_.streams, 1);
  EXPECT_THAT(retries_, IsEmpty());
}

TEST_F(SupervisorTest, NeitherChatterNorOthersBulkExcusesASilence) {
  for (const uint64_t bytes_per_second : {5'000, 1'000'000'000}) {
    Connect({a_name_}, {.connect_timeout = 0s, .retry_timeout = 0s});
    a_ = {.frozen_until = kForever, .link_bytes_per_second = bytes_per_second};
    EXPECT_TRUE(Fails(Fetch(), "no answer for 5 s", Code::kUnavailable));
    EXPECT_NEAR(Seconds(), 5, 0.1);
  }
}

TEST_F(SupervisorTest, ADrainingReplicaIsUsedIfThereIsNoOtherOnANewConnection) {
  Connect({a_name_});
  a_ = {.down_until = script_.now + 10ms, .serving = false};
  Must(Fetch());
  EXPECT_LT(Seconds(), 0.1);
  EXPECT_EQ(a_.reconnections, 1);
}

TEST_F(SupervisorTest, AWithdrawnCallIsNoFailure) {
  Connect({a_name_});
  a_.ends_streams_with = absl::ResourceExhaustedError("");
  ScriptedNetwork network(script_);
  Supervisor supervisor(*replicas_, options_, network);
  ASSERT_FALSE(supervisor.AwaitsAddresses());
  const CallId call = supervisor.Open(*supervisor.Pick(), Method::kGenerateTensors, {}, 0);
  EXPECT_EQ(Must(supervisor.Receive(*network.Poll(kTick))).kind, Supervisor::Event::kRefused);
  supervisor.Withdraw(call);
  EXPECT_NE(supervisor.Pick(0), nullptr);
  EXPECT_THAT(retries_, IsEmpty());
}

TEST_F(SupervisorTest, AProxysLostStatusIsAskedForAgainAtOnce) {
  Connect({a_name_}, {.retry_timeout = 0s});
  a_.ends_streams_with = absl::UnknownError("Data frame with END_STREAM flag received");
  EXPECT_TRUE(Fails(Fetch(), "a page that is not gRPC", Code::kUnavailable));
  EXPECT_EQ(a_.streams, 5);
  EXPECT_LT(Seconds(), 0.01);
}

TEST_F(SupervisorTest, AHealthChecksLostStatusDoesNotHideAProxysKeptOne) {
  Connect({a_name_}, {.retry_timeout = 1s});
  a_.ends_checks_with = absl::UnknownError("Data frame with END_STREAM flag received");
  a_.ends_streams_with = absl::UnavailableError("Received http2 header with status: 502");
  EXPECT_TRUE(Fails(Fetch(), "HTTP status 502", Code::kUnavailable));
  a_.ends_streams_with = a_.ends_checks_with;
  EXPECT_TRUE(Fails(Fetch(), "a page that is not gRPC", Code::kUnavailable));
}

TEST_F(SupervisorTest, ALookUpWithNoAnswerCountsTowardTheConnectTimeout) {
  std::promise<ReplicaSet::Addresses> never;
  replicas_.emplace(Must(internal::ParseEndpoints({"pool:1"})),
                    ReplicaSet::Driver{[&](const std::string&) { return never.get_future(); }});
  EXPECT_TRUE(Fails(Fetch(), "pool:1: the name's look-up has no answer", Code::kUnavailable));
  EXPECT_NEAR(Seconds(), 3, 0.05);
}

TEST_F(SupervisorTest, AClosedCallIsWaitedForOneSecondAtMost) {
  Connect({a_name_});
  const auto freeze = [&](int) {
    a_.frozen_until = kForever;
    return absl::OkStatus();
  };
  Must(Fetch({.on_message = freeze}));
  EXPECT_NEAR(Seconds(), 1, 0.05);
}

TEST_F(SupervisorTest, TheTimeoutEndsAReadThatKeepsMakingProgress) {
  a_.work_time = 900ms;
  Connect({a_name_});
  Must(Fetch({.messages = 100}));
  Connect({a_name_}, {.timeout = 10s});
  const absl::Status status = Fetch({.messages = 100});
  EXPECT_EQ(status, absl::DeadlineExceededError(
                        "the timeout of 10 s has passed, with 11 of 100 bytes done"));
  EXPECT_NEAR(Seconds(), 10, 0.03);
  Must(Fetch({.messages = 11}));  // Each read has its own.
}

TEST_F(SupervisorTest, TheTimeoutEndsEveryKindOfWait) {
  const std::vector<std::pair<ScriptedServer, std::string>> cases = {
      {{.frozen_until = kForever}, "0 of 1 bytes done"},
      {{.work_time = 1h, .heartbeat = 500ms}, "0 of 1 bytes done"},
      {{.down_until = kForever}, "done\n  server 127.0.0.1:1: refused"}};
  for (const auto& [server, message] : cases) {
    a_ = server;
    Connect({a_name_}, {.initial_backoff = 1h, .max_backoff = 1h, .timeout = 2s});
    EXPECT_TRUE(Fails(Fetch({.cost = kLongWork}), message, Code::kDeadlineExceeded));
    EXPECT_NEAR(Seconds(), 2, 0.03);
  }
}

TEST_F(SupervisorTest, TheTimeoutEndsALookUp) {
  std::promise<ReplicaSet::Addresses> never;
  options_.retry.timeout = 1s;
  replicas_.emplace(Must(internal::ParseEndpoints({"slow:1"})),
                    ReplicaSet::Driver{[&](const std::string&) { return never.get_future(); }});
  EXPECT_TRUE(
      Fails(Fetch(), "server slow:1: the name's look-up has no answer", Code::kDeadlineExceeded));
  EXPECT_NEAR(Seconds(), 1, 0.03);
}

TEST_F(SupervisorTest, TheTimeoutCountsTheTimeBetweenWaits) {
  Connect({a_name_}, {.timeout = 10s});
  const auto dawdle = [this](int) {
    script_.now += 4s;
    return absl::OkStatus();
  };
  EXPECT_TRUE(
      Fails(Fetch({.messages = 9, .on_message = dawdle}), "3 of 9", Code::kDeadlineExceeded));
}

TEST_F(SupervisorTest, TheTimeoutDoesNotLengthenTheOthers) {
  Connect({a_name_}, {.timeout = 1h});
  a_.down_until = kForever;
  EXPECT_TRUE(Fails(Fetch(), "no server is reachable", Code::kUnavailable));
}

TEST_F(SupervisorTest, AWholeResultIsKeptWhenTimeRunsOutBeforeItsCallEnds) {
  Connect({a_name_}, {.timeout = 300ms});
  const auto freeze = [this](int) {
    a_.frozen_until = kForever;
    return absl::OkStatus();
  };
  Must(Fetch({.on_message = freeze}));
  EXPECT_NEAR(Seconds(), 0.3, 0.03);
}

TEST_F(SupervisorTest, ThePartsOfAReadShareItsTimeout) {
  Connect({a_name_}, {.timeout = 10s});
  a_.work_time = 4s;
  const Work part = {.read_start = script_.now};
  Must(Fetch(part));
  Must(Fetch(part));
  EXPECT_TRUE(Fails(Fetch(part), "in the current part", Code::kDeadlineExceeded));
  EXPECT_NEAR(Seconds(), 2, 0.05);
  EXPECT_TRUE(Fails(Fetch(part), "0 of 1", Code::kDeadlineExceeded));
  EXPECT_EQ(a_.streams, 3);
}

}  // namespace
}  // namespace tensorwell::client_internal

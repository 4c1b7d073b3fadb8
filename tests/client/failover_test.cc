// Replicas that die, freeze or move, and the names that lead to them.

#include <array>
#include <atomic>
#include <thread>

#include "tensorwell/client/grpc/remote_client.h"
#include "tensorwell/tests/client/requests.h"
#include "tensorwell/tests/client/server_process.h"

namespace tensorwell::test {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using Code = absl::StatusCode;

TEST(FailoverTest, AFillSurvivesTheDeathOfAllButOneReplica) {
  std::array<ServerProcess, 3> servers{ServerProcess(), ServerProcess(), ServerProcess()};
  const auto client = Must(
      Client::Connect(Patient({servers[0].address(), servers[1].address(), servers[2].address()})));
  const Request request = Whole("uint32[25000000] bits");
  const auto kill_two = [&](uint64_t done) {
    if (done > 5'000'000) servers[0].Kill();
    if (done > 40'000'000) servers[2].Kill();
  };
  const Tensor tensor = Must(client->Fetch(request, {.progress = kill_two}));
  EXPECT_EQ(Sha256Hex(tensor.bytes()), Expected(request));
  EXPECT_TRUE(Fails(client->CheckHealth(), servers[2].address(), Code::kUnavailable));
}

TEST(FailoverTest, AFrozenReplicaDelaysOneCallOnly) {
  const ServerProcess frozen;
  const ServerProcess well;
  RemoteOptions options = Patient({frozen.address(), well.address()});
  options.retry.silence_timeout = seconds(1);
  int delays = 0;
  options.on_retry = [&](const absl::Status& failure) {
    delays += Fails(failure, frozen.address(), Code::kUnavailable) ? 1 : 0;
  };
  const auto client = Must(Client::Connect(options));
  frozen.Freeze();
  const Request request = Whole("float32[100]");
  for (int i = 0; i < 10; ++i) EXPECT_EQ(VisitAndHash(*client, request), Expected(request));
  EXPECT_EQ(delays, 1);
}

TEST(FailoverTest, GivesUpWhenTheOnlyServerStaysDownAndRecoversLater) {
  std::optional<ServerProcess> server(std::in_place);
  const std::string address = server->address();
  RemoteOptions options = Patient({address});
  options.retry.retry_timeout = milliseconds(200);
  const auto client = Must(Client::Connect(options));
  Must(client->Fetch("float32[2]"));
  server.reset();
  EXPECT_TRUE(Fails(client->Fetch("float32[2]"), "gave up after 0.2 s", Code::kUnavailable));

  server.emplace(std::vector<std::string>{}, address);
  bool recovered = false;
  for (int i = 0; i < 200 && !recovered; ++i) recovered = client->Fetch("float32[2]").ok();
  EXPECT_TRUE(recovered);
}

TEST(NameTest, EveryAddressOfANameIsAReplica) {
  // Each one's limit is too small for the whole tensor, so only stripes can fetch it.
  const std::vector<std::string> small = {"--max-work", "6000000"};
  const ServerProcess first(small, "127.0.0.2:0");
  const ServerProcess second(small, "127.0.0.3:" + first.port());
  const auto resolve = [](const std::string&) {
    return std::vector<std::string>{"127.0.0.2", "127.0.0.3"};
  };
  const auto client =
      Must(client_internal::ConnectWith(Patient({"pool:" + first.port()}), resolve));
  const Request request = Whole("uint32[8000000] bits");
  EXPECT_EQ(VisitAndHash(*client, request), Expected(request));
  EXPECT_EQ(Must(client->GetInfo()).size(), 2);
  EXPECT_TRUE(Fails(Must(Client::Connect(Patient({first.address()})))->Fetch(request), "--max-work",
                    Code::kResourceExhausted));
}

TEST(NameTest, FollowsANameThatMovesAndIgnoresItsDeadAddresses) {
  ServerProcess before({}, "127.0.0.2:0");
  const ServerProcess after({}, "127.0.0.3:" + before.port());
  const auto moved = std::make_shared<std::atomic<bool>>(false);
  const auto resolve = [moved](const std::string&) {
    return std::vector<std::string>{"127.0.0.4", *moved ? "127.0.0.3" : "127.0.0.2"};
  };
  RemoteOptions options = Patient({"pool:" + before.port()});
  options.on_retry = [](const absl::Status& failure) {
    EXPECT_TRUE(Fails(failure, "127.0.0.2", Code::kUnavailable));
  };
  const auto client = Must(client_internal::ConnectWith(options, resolve));
  Must(client->CheckHealth());
  const Request request = Whole("uint32[16000000] bits");
  const auto move = [&](uint64_t) {
    *moved = true;
    before.Kill();
  };
  EXPECT_EQ(VisitAndHash(*client, request, 0, move), Expected(request));
}

TEST(NameTest, SaysWhenANameDoesNotResolve) {
  const auto resolve = [](const std::string&) { return absl::UnavailableError("no such name"); };
  const auto client = Must(client_internal::ConnectWith(
      {.servers = {"pool:1"}, .retry = {.connect_timeout = milliseconds(500)}}, resolve));
  EXPECT_TRUE(Fails(client->Fetch("float32[2]"), "pool:1: no such name", Code::kUnavailable));
  EXPECT_TRUE(Fails(client->CheckHealth(), "pool:1: no such name", Code::kUnavailable));
}

TEST(NameTest, ACallWithNoTimeToConnectStillWaitsForTheLookUp) {
  const ServerProcess server;
  // It is slow so that a client which does not wait has given up by then.
  const auto resolve = [](const std::string&) {
    std::this_thread::sleep_for(milliseconds(50));
    return std::vector<std::string>{"127.0.0.1"};
  };
  RemoteOptions options = Patient({"pool:" + server.port()});
  options.retry.connect_timeout = {};
  const Request request = Whole("float32[2]");
  EXPECT_EQ(VisitAndHash(*Must(client_internal::ConnectWith(options, resolve)), request),
            Expected(request));
}

}  // namespace
}  // namespace tensorwell::test

// RetryOptions::timeout, with real servers. supervisor_test.cc has the rule's details.

#include <future>
#include <thread>

#include "tensorwell/client/grpc/remote_client.h"
#include "tensorwell/tests/client/requests.h"
#include "tensorwell/tests/client/server_process.h"

namespace tensorwell::test {
namespace {

constexpr absl::StatusCode kTimedOut = absl::StatusCode::kDeadlineExceeded;

RemoteOptions WithTimeout(const std::string& server, std::chrono::milliseconds timeout) {
  RemoteOptions options = Patient({server});
  options.retry.timeout = timeout;
  return options;
}

TEST(TimeoutTest, EndsEveryKindOfCallToAFrozenServer) {
  const ServerProcess server;
  const auto client =
      Must(Client::Connect(WithTimeout(server.address(), std::chrono::milliseconds(100))));
  server.Freeze();
  const Request request = Whole("float32[100]");
  const std::string message = "the timeout of 0.1 s has passed, with ";
  EXPECT_TRUE(Fails(client->Fetch(request), message + "0 of 400 bytes done", kTimedOut));
  EXPECT_TRUE(Fails(client->Digest(request), message + "0 of 400 bytes done", kTimedOut));
  EXPECT_TRUE(
      Fails(client->FetchAll(std::vector{request, request}), message + "0 of 800", kTimedOut));
  EXPECT_TRUE(Fails(client->CheckHealth(), message + "no answer", kTimedOut));
  EXPECT_TRUE(Fails(client->GetInfo(), message + "no answer", kTimedOut));
}

TEST(TimeoutTest, EndsALookUp) {
  std::promise<void> test_ended;
  const auto resolve = [ended = test_ended.get_future().share()](const std::string&) {
    ended.wait();
    return std::vector<std::string>();
  };
  const auto client = Must(
      client_internal::ConnectWith(WithTimeout("slow:1", std::chrono::milliseconds(100)), resolve));
  EXPECT_TRUE(Fails(client->Fetch("float32[2]"), "look-up has no answer", kTimedOut));
  EXPECT_TRUE(Fails(client->CheckHealth(), "still to look up", kTimedOut));
  test_ended.set_value();
}

TEST(TimeoutTest, NoVisitFollowsTheOneThatUsedUpTheTime) {
  const ServerProcess server;
  const std::chrono::seconds timeout(2);
  const auto client = Must(Client::Connect(WithTimeout(server.address(), timeout)));
  int visits = 0;
  const auto dawdle = [&](size_t, uint64_t, std::span<const std::byte>) {
    ++visits;
    std::this_thread::sleep_for(timeout);
    return absl::OkStatus();
  };
  // One message holds them all.
  EXPECT_TRUE(
      Fails(client->VisitAll(std::vector(3, Whole("uint8[5]")), dawdle), "of 15 bytes", kTimedOut));
  EXPECT_LE(visits, 1);
}

TEST(TimeoutTest, CountsFromTheStartThatACallGives) {
  const ServerProcess server;
  const std::chrono::minutes timeout(1);
  const auto client = Must(Client::Connect(WithTimeout(server.address(), timeout)));
  const CallOptions late = {.timeout_start = std::chrono::steady_clock::now() - timeout};
  EXPECT_TRUE(Fails(client->Fetch("float32[2]", late), "60 s", kTimedOut));
  EXPECT_TRUE(Fails(client->CheckHealth(late), "60 s", kTimedOut));
  Must(client->Fetch("float32[2]"));
  Must(client->CheckHealth());
}

TEST(TimeoutTest, MustBePositiveAndAtMostAYear) {
  using Milliseconds = std::chrono::milliseconds;
  for (const Milliseconds bad : {Milliseconds(0), Milliseconds(-1), Milliseconds::max()}) {
    EXPECT_TRUE(Fails(Client::Connect(WithTimeout("127.0.0.1:1", bad)), "timeout is"));
  }
}

}  // namespace
}  // namespace tensorwell::test

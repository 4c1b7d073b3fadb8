// The client against real server processes. tests/client/cli adds proxies, TLS and large fetches.

#include <array>
#include <filesystem>
#include <thread>

#include "absl/strings/str_format.h"
#include "tensorwell/tests/client/requests.h"
#include "tensorwell/tests/client/server_process.h"

namespace tensorwell::test {
namespace {

TEST(ClientTest, RemoteEqualsInProcessEqualsTheReader) {
  const ServerProcess one({"--threads", "1"});
  const ServerProcess three({"--threads", "3"});
  RandomRequests random;
  for (int round = 0; round < 12; ++round) {
    const auto chunk_bytes = random.OneOf<size_t>({0, 1, 100, 333, 4096, 65536, 64 << 20});
    const std::string servers = random.OneOf<std::string>(
        {one.address(), three.address(), one.address() + "," + three.address()});
    const std::array clients = {
        Must(Client::Connect(Patient({servers}, chunk_bytes))),
        Client::InProcess({static_cast<int>(random.Below(5)), chunk_bytes})};
    for (int i = 0; i < 20; ++i) {
      const Request request = random.Next();
      const Reader reader = Must(Must(Generator::Create(request.spec)).Open(request.window));
      SCOPED_TRACE(reader.generator().recipe() + " " + FormatSlice(reader.window()));
      const uint64_t count = *Must(reader.Resolve(request.range)).count;
      std::vector<std::byte> bytes(count * reader.dtype().size());
      Must(reader.Fill(request.range.first, bytes));
      const std::string expected = Sha256Hex(bytes);

      for (const auto& client : clients) {
        const Tensor tensor = Must(client->Fetch(request));
        EXPECT_EQ(Sha256Hex(tensor.bytes()), expected);
        EXPECT_EQ(tensor.shape(),
                  request.range == Range{} ? reader.shape() : Shape{static_cast<int64_t>(count)});
        EXPECT_EQ(VisitAndHash(*client, request, chunk_bytes), expected);
        EXPECT_EQ(Must(client->Digest(request)), expected);
      }
    }
  }
}

TEST(ClientTest, StripesReassembleForAnyElementSizeWindowAndRange) {
  const std::array<ServerProcess, 3> servers{ServerProcess(), ServerProcess(), ServerProcess()};
  const auto client = Must(Client::Connect(
      Patient({servers[0].address(), servers[1].address(), servers[2].address()}, 300'001)));
  for (const Request& request : {
           Whole("uint8[20000003] bits"),
           Whole("S7[1500001]"),
           Whole("float32[3000000] uniform profile=torch"),
           Request{Whole("float64[1000000000,4000]").spec,
                   {{.start = 999'999'000, .count = 500, .step = -1001}},
                   {.first = 77, .count = 1'900'001}},
       }) {
    const std::string expected = Expected(request);
    const Tensor tensor = Must(client->Fetch(request));
    EXPECT_EQ(Sha256Hex(tensor.bytes()), expected);
    EXPECT_EQ(VisitAndHash(*client, request, 300'001), expected);
  }
}

TEST(ClientTest, SendsAParameterTensorLargerThanAResponseMayBe) {
  const ServerProcess server;
  std::vector<double> means(700'000);
  for (size_t i = 0; i < means.size(); ++i) means[i] = static_cast<double>(i);
  const Request request{
      {.shape = {700'000},
       .distribution = Distribution{"normal", {{"mean", ParameterTensor(means)}}}}};
  EXPECT_EQ(VisitAndHash(*Must(Client::Connect(Patient({server.address()}))), request),
            Expected(request));
}

TEST(ClientTest, ReachesAUnixSocketWhateverItsName) {
  const std::string path = (std::filesystem::temp_directory_path() /
                            absl::StrFormat("tensorwell %d %%41?#é.sock", getpid()))
                               .native();
  const ServerProcess server({}, "unix:" + path);
  const auto client = Must(Client::Connect(Patient({"unix:" + path})));
  const Request request = Whole("float32[1000000]");
  EXPECT_EQ(VisitAndHash(*client, request), Expected(request));
  EXPECT_EQ(Must(client->GetInfo()).at(0).address, "unix:" + path);
  std::filesystem::remove(path);
}

TEST(ClientTest, OneClientServesManyThreads) {
  const ServerProcess server;
  const auto client = Must(Client::Connect(Patient({server.address()})));
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (uint64_t seed = 0; seed < 8; ++seed) {
    threads.emplace_back([&, seed] {
      const Request request{{.shape = {300'000}, .seed = seed}};
      for (int i = 0; i < 5; ++i) EXPECT_EQ(VisitAndHash(*client, request), Expected(request));
    });
  }
}

TEST(ConnectTest, RefusesBadOptions) {
  const std::vector<std::string> servers = {"127.0.0.1:1"};
  EXPECT_TRUE(Fails(Client::Connect({}), "server is empty"));
  EXPECT_TRUE(Fails(Client::Connect({.servers = servers, .token = "a\nb"}), "token"));
  EXPECT_TRUE(Fails(Client::Connect({.servers = servers, .tls = TlsOptions{"ca.pem"}}),
                    "tls.root_certificates"));
  EXPECT_TRUE(Fails(Client::Connect({.servers = servers, .tls = TlsOptions{.private_key = "k"}}),
                    "tls.certificate_chain"));
  EXPECT_TRUE(
      Fails(Client::Connect({.servers = servers, .retry = {.max_backoff = {}}}), "max_backoff"));
}

}  // namespace
}  // namespace tensorwell::test

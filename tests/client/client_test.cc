// The client against real server processes. tests/client/cli adds proxies, TLS and large fetches.

#include "tensorwell/client/client.h"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <random>
#include <thread>

#include "absl/strings/str_format.h"
#include "tensorwell/client/internal/remote_client.h"
#include "tensorwell/core/machine.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/sha256.h"
#include "tensorwell/tests/client/server_process.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using test::Fails;
using test::Must;
using test::ServerProcess;
using Code = absl::StatusCode;

// Patient enough for a sanitized build on a busy machine.
RemoteOptions Patient(std::vector<std::string> servers, size_t chunk_bytes = 0) {
  return {.servers = std::move(servers),
          .chunk_bytes = chunk_bytes,
          .retry = {.connect_timeout = seconds(60), .silence_timeout = seconds(60)}};
}

Request Whole(std::string_view recipe) { return {Must(ParseRecipe(recipe))}; }

std::string Expected(const Request& request) { return Must(Client::InProcess()->Digest(request)); }

// Visits, checking that the chunks are in order, whole and no larger than asked.
std::string VisitAndHash(const Client& client, const Request& request, size_t chunk_bytes = 0,
                         const std::function<void(uint64_t offset)>& before_chunk = {}) {
  const DType dtype = request.spec.dtype;
  uint64_t next = request.range.first * dtype.size();
  Sha256 hash;
  Must(client.Visit(request, [&](uint64_t offset, std::span<const std::byte> data) {
    if (before_chunk) before_chunk(offset);
    EXPECT_EQ(offset, next);
    EXPECT_FALSE(data.empty());
    EXPECT_EQ(data.size() % dtype.size(), 0);
    EXPECT_LE(data.size(), ElementsPerChunk(chunk_bytes, dtype) * dtype.size());
    next += data.size();
    hash.Update(data);
    return absl::OkStatus();
  }));
  return hash.FinishHex();
}

// Checks VisitAll and FetchAll against the requests one at a time.
void ExpectBatchIsRight(const Client& client, const std::vector<Request>& requests,
                        const std::function<void(size_t index)>& before_chunk = {}) {
  std::vector<Sha256> hashes(requests.size());
  std::vector<uint64_t> sizes(requests.size());
  size_t last = 0;
  uint64_t total = 0;
  uint64_t reported = 0;
  const auto visit = [&](size_t index, uint64_t offset, std::span<const std::byte> data) {
    if (before_chunk) before_chunk(index);
    const size_t element_bytes = requests.at(index).spec.dtype.size();
    EXPECT_LE(std::exchange(last, index), index);
    EXPECT_EQ(offset, requests[index].range.first * element_bytes + sizes[index]);
    EXPECT_TRUE(!data.empty() && data.size() % element_bytes == 0);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(data.data()) % alignof(double), 0);
    hashes[index].Update(data);
    sizes[index] += data.size();
    total += data.size();
    return absl::OkStatus();
  };
  Must(client.VisitAll(requests, visit, {.progress = [&](uint64_t done) {
                         EXPECT_LE(std::exchange(reported, done), done);
                       }}));
  EXPECT_EQ(reported, total);
  const std::vector<Tensor> tensors = Must(client.FetchAll(requests));
  ASSERT_EQ(tensors.size(), requests.size());
  const auto local = Client::InProcess();
  for (size_t i = 0; i < requests.size(); ++i) {
    const Tensor expected = Must(local->Fetch(requests[i]));
    ASSERT_EQ(hashes[i].FinishHex(), Sha256Hex(expected.bytes())) << i;
    ASSERT_EQ(Sha256Hex(tensors[i].bytes()), Sha256Hex(expected.bytes())) << i;
    ASSERT_EQ(tensors[i].shape(), expected.shape()) << i;
  }
}

class RandomRequests {
 public:
  uint64_t Below(uint64_t limit) { return engine_() % limit; }

  template <class T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }

  Request Next() {
    Request request = Whole(OneOf<const char*>({
        "bool[] bernoulli(0.3)",
        "int8[]",
        "uint16[] bits",
        "int32[] poisson(40)",
        "int64[] uniform(-5,3e9)",
        "uint64[]",
        "float8_e4m3fn[] normal(0,200)",
        "float16[] uniform(-1,1)",
        "bfloat16[] normal(0,0.02) name=\"a b\"",
        "float32[] gamma(0.5)",
        "float32[] truncated_normal(0,1,-2,2) offset=18446744073709551610",
        "float32[] engine=threefry2x32",
        "float64[] beta(2,3)",
        "float64[] constant(-0.0)",
        "complex64[] normal",
        "complex128[]",
        "S5[]",
        "float32[] uniform profile=tensorflow(seed2=7)",
        "float32[] uniform profile=torch",
    }));
    Spec& spec = request.spec;
    spec.seed = spec.profile ? Below(1000) : engine_();
    for (uint64_t rank = Below(4); rank > 0; --rank) {
      const auto size = static_cast<int64_t>(Below(20) == 0 ? 0 : 1 + Below(24));
      spec.shape.push_back(size);
      request.window.push_back(Slice(size));
    }
    request.window.resize(Below(spec.shape.size() + 1));
    if (Below(5) == 0) request.window.push_back({.new_axis = true});
    if (Below(3) == 0) {
      const uint64_t count =
          Must(Must(Generator::Create(spec)).Open(request.window)).element_count();
      request.range.first = Below(count + 1);
      if (Below(2) == 0) request.range.count = Below(count - request.range.first + 1);
    }
    return request;
  }

 private:
  AxisSlice Slice(int64_t size) {
    if (size == 0) return {};
    const auto start = static_cast<int64_t>(Below(size));
    if (Below(5) == 0) return {.start = start, .drop = true};
    return {.start = start, .step = OneOf<int64_t>({1, 1, 2, 5, -1, -3})};
  }

  std::mt19937_64 engine_{2024};
};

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

TEST(BatchTest, EqualsItsRequestsOneAtATime) {
  const ServerProcess one({"--threads", "1"});
  const ServerProcess three({"--threads", "3"});
  RandomRequests random;
  for (const size_t chunk_bytes : {0, 333, 4096}) {
    std::vector<Request> requests(150);
    for (Request& request : requests) request = random.Next();
    const Spec rows = Whole("int16[50,7]").spec;
    for (const char* slice : {"[[5,49,5]]", "[[1,2],[3,4]],::-2", "[[]]", "3,...,[1,2]", "4:4"}) {
      requests.push_back({rows, Must(ParseSlice(slice, rows.shape))});
    }
    requests.push_back({rows, {{.indices = IndexArray({0, 3}, {})}}});
    requests.push_back({rows, {{.indices = IndexArray(std::vector<int64_t>(1000, 9))}}});
    requests.push_back(Whole("float32[2,2] normal([1,2],[[3],[4]]) | tril name=\"\\u00a0 |\""));
    ExpectBatchIsRight(*Client::InProcess({2, chunk_bytes}), requests);
    ExpectBatchIsRight(
        *Must(Client::Connect(Patient({one.address(), three.address()}, chunk_bytes))), requests);
  }
}

TEST(BatchTest, IsStripedAndSurvivesAReplicasDeath) {
  // Each one's limit is too small for the largest tensor, so only stripes can fetch it.
  const std::vector<std::string> small = {"--max-work", "6000000"};
  std::array servers{ServerProcess(small), ServerProcess(small), ServerProcess(small)};
  const auto client = Must(
      Client::Connect(Patient({servers[0].address(), servers[1].address(), servers[2].address()})));
  std::vector<Request> requests;
  for (const char* recipe : {"uint8[3] bits", "S7[300001]", "uint8[0]", "uint32[6500000] bits",
                             "float32[600000] uniform profile=torch", "uint8[0]"}) {
    requests.push_back(Whole(recipe));
    for (uint64_t seed = 0; seed < 40; ++seed)
      requests.push_back({{.shape = {9001}, .seed = seed}});
  }
  ExpectBatchIsRight(*client, requests, [&](size_t index) {
    if (index > 20) servers[1].Kill();
  });
}

TEST(BatchTest, IsSplitToFitTheProtocolAndTheServersLimits) {
  std::vector<Request> requests;
  requests.reserve(16'400);
  for (uint64_t seed = 0; seed < 16'400; ++seed) requests.push_back({{.shape = {1}, .seed = seed}});
  const ServerProcess roomy;
  EXPECT_EQ(Must(Must(Client::Connect(Patient({roomy.address()})))->FetchAll(requests)).size(),
            requests.size());

  requests.resize(500);
  const ServerProcess tight({"--max-request-bytes", "4096"});
  ExpectBatchIsRight(*Must(Client::Connect(Patient({tight.address()}))), requests);
}

TEST(BatchTest, ATensorThatCanNeverFitIsNamed) {
  const ServerProcess server({"--max-work", "10000"});
  const std::vector requests = {Whole("uint8[2]"), Whole("uint32[99999] name=big")};
  const auto tensors = Must(Client::Connect(Patient({server.address()})))->FetchAll(requests);
  EXPECT_TRUE(Fails(tensors, "name=big", Code::kResourceExhausted));
  EXPECT_TRUE(Fails(tensors, "--max-work", Code::kResourceExhausted));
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

// Both implementations keep one contract.
class ContractTest : public ::testing::TestWithParam<bool> {
 protected:
  ContractTest() {
    if (GetParam()) client_ = Must(Client::Connect(Patient({server_.emplace().address()})));
  }

  std::optional<ServerProcess> server_;
  std::unique_ptr<Client> client_ = Client::InProcess();
};
INSTANTIATE_TEST_SUITE_P(Client, ContractTest, ::testing::Bool(),
                         [](const auto& test) { return test.param ? "Remote" : "InProcess"; });

TEST_P(ContractTest, FillsTypedAndUnalignedBuffersAndNothingElse) {
  const Request request = Whole("float32[5] seed=1");
  const Tensor expected = Must(Generate(request.spec));
  std::vector<float> values(5);
  Must(client_->Fill(request, std::span(values)));
  EXPECT_TRUE(std::ranges::equal(values, Must(expected.View<float>())));

  std::vector<std::byte> bytes(22, std::byte{0xAB});
  Must(client_->Fill(request, std::span(bytes).subspan(1, 20)));
  EXPECT_TRUE(std::ranges::equal(std::span(bytes).subspan(1, 20), expected.bytes()));
  EXPECT_EQ(bytes.front(), std::byte{0xAB});
  EXPECT_EQ(bytes.back(), std::byte{0xAB});
}

TEST_P(ContractTest, RefusesBadRequestsAndBuffers) {
  const Spec spec = Whole("float32[5]").spec;
  std::vector<int32_t> integers(5);
  std::vector<float> too_few(4);
  EXPECT_TRUE(Fails(client_->Fill({spec}, std::span(integers)), "int32"));
  EXPECT_TRUE(Fails(client_->Fill({spec}, std::span(too_few)), "16 bytes"));
  EXPECT_TRUE(Fails(client_->Fetch({spec, {{.start = 7}}}), "7"));
  EXPECT_TRUE(Fails(client_->Digest({spec, {}, {.first = 6}}), "6"));
  EXPECT_TRUE(Fails(client_->Fetch("uint8[2] uniform(0,300)"), "300"));
  EXPECT_TRUE(Fails(client_->Fetch("uint8[1000000000,1000000000]"), "", Code::kResourceExhausted));
}

TEST_P(ContractTest, AVisitorsErrorEndsTheCallAsItIs) {
  int calls = 0;
  // This code would be retried if it came from a server.
  const absl::Status mine = absl::UnavailableError("mine");
  const auto refuse = [&](uint64_t, std::span<const std::byte>) {
    return ++calls > 2 ? mine : absl::OkStatus();
  };
  EXPECT_EQ(client_->Visit(Whole("uint8[1000000000000]"), refuse), mine);
  EXPECT_EQ(calls, 3);
}

TEST_P(ContractTest, CancellationStopsATerabyte) {
  const Request request = Whole("uint8[1000000000000]");
  const auto ignore = [](uint64_t, std::span<const std::byte>) { return absl::OkStatus(); };
  for (const bool digest : {false, true}) {
    Cancellation cancellation;
    const CallOptions options{&cancellation, [&](uint64_t) { cancellation.Cancel(); }};
    EXPECT_TRUE(absl::IsCancelled(digest ? client_->Digest(request, options).status()
                                         : client_->Visit(request, ignore, options)));
  }
  EXPECT_TRUE(client_->Fetch("uint8[3]").ok());
}

TEST_P(ContractTest, ProgressRisesToTheRequestsSize) {
  std::vector<uint64_t> reports;
  Must(client_->Fetch({Whole("uint8[3000010]").spec, {}, {.first = 10}},
                      {.progress = [&](uint64_t done) { reports.push_back(done); }}));
  ASSERT_FALSE(reports.empty());
  EXPECT_TRUE(std::ranges::is_sorted(reports));
  EXPECT_EQ(reports.back(), 3'000'000);
}

TEST_P(ContractTest, FetchesAPlanByName) {
  const Plan plan = Must(Plan::Create({{"w", "float32[3,2] normal"}, {"ids", "int64[5]"}}));
  const auto tensors = Must(client_->FetchAll(plan));
  ASSERT_EQ(tensors.size(), 2);
  for (const auto& [name, generator] : plan.generators()) {
    EXPECT_EQ(Sha256Hex(tensors.at(name).bytes()), Expected({generator.spec()}));
  }
}

TEST_P(ContractTest, ABatchIsCheckedWholeAndStopsWithItsVisitor) {
  int calls = 0;
  const absl::Status mine = absl::UnavailableError("mine");
  const auto refuse = [&](size_t, uint64_t, std::span<const std::byte>) {
    return ++calls > 1 ? mine : absl::OkStatus();
  };
  std::vector<Request> requests;
  Must(client_->VisitAll(requests, refuse));
  requests.assign(3, Whole("uint8[5]"));
  requests[2].range.first = 6;
  EXPECT_TRUE(Fails(client_->VisitAll(requests, refuse), "requests[2]"));
  EXPECT_EQ(calls, 0);
  requests[2].range.first = 0;
  EXPECT_EQ(client_->VisitAll(requests, refuse), mine);
  EXPECT_EQ(calls, 2);
  requests.assign(5, Whole("uint8[4000000000000000000]"));
  EXPECT_TRUE(Fails(client_->FetchAll(requests), "", Code::kResourceExhausted));
}

TEST_P(ContractTest, ADigestReportsItsProgress) {
  Cancellation cancellation;
  const auto stop_once_begun = [&](uint64_t done) {
    if (done > 0) cancellation.Cancel();
  };
  EXPECT_TRUE(absl::IsCancelled(
      client_->Digest(Whole("uint8[100000000000]"), {&cancellation, stop_once_begun}).status()));
}

TEST_P(ContractTest, ReportsHealthAndInfo) {
  Must(client_->CheckHealth());
  const std::vector<ServerInfo> infos = Must(client_->GetInfo());
  ASSERT_EQ(infos.size(), 1);
  EXPECT_EQ(infos[0].version, LibraryVersion());
  EXPECT_EQ(infos[0].stream_versions, std::vector<uint32_t>{1});
  EXPECT_EQ(infos[0].address, server_ ? server_->address() : "");
  EXPECT_EQ(infos[0].limits.empty(), !server_);
}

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
}  // namespace tensorwell

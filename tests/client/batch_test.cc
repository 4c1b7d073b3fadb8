// Many requests in one call.

#include <array>

#include "tensorwell/tests/client/requests.h"
#include "tensorwell/tests/client/server_process.h"

namespace tensorwell::test {
namespace {

using Code = absl::StatusCode;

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

TEST(BatchTest, ABatchThatOutgrowsTheBudgetComesInParts) {
  const ServerProcess server({"--memory-budget", "1MiB"});
  std::vector<Request> requests;
  requests.reserve(1000);
  for (int seed = 0; seed < 1000; ++seed)
    requests.push_back(Whole("uint8[2] seed=" + std::to_string(seed)));
  const auto client = Must(Client::Connect(Patient({server.address()})));
  EXPECT_EQ(Must(client->FetchAll(requests)).size(), requests.size());
}

TEST(BatchTest, ATensorThatCanNeverFitIsNamed) {
  const ServerProcess server({"--max-work", "10000"});
  const std::vector requests = {Whole("uint8[2]"), Whole("uint32[99999] name=big")};
  const auto tensors = Must(Client::Connect(Patient({server.address()})))->FetchAll(requests);
  EXPECT_TRUE(Fails(tensors, "name=big", Code::kResourceExhausted));
  EXPECT_TRUE(Fails(tensors, "--max-work", Code::kResourceExhausted));
}

}  // namespace
}  // namespace tensorwell::test

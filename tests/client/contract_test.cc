// The remote and in-process clients keep one contract.

#include <algorithm>

#include "tensorwell/core/version.h"
#include "tensorwell/tests/client/requests.h"
#include "tensorwell/tests/client/server_process.h"

namespace tensorwell::test {
namespace {

using Code = absl::StatusCode;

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

}  // namespace
}  // namespace tensorwell::test

// What the server plans for a request, held to what the request then takes.

#include "tensorwell/server/admission/admission.h"

#include <algorithm>
#include <string>
#include <vector>

#include "tensorwell/core/recipe.h"
#include "tensorwell/server/admission/block_plan.h"
#include "tensorwell/server/net/connections.h"
#include "tensorwell/server/rpc/batch.h"
#include "tensorwell/server/scheduler/budget.h"
#include "tensorwell/tests/support/heap.h"
#include "tensorwell/tests/support/random_recipes.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell::server {
namespace {

using test::Must;

// Its last stage leaves the request in `admitted`.
Preparation Stages(RequestKind kind, const google::protobuf::Message& request, const Limits& limits,
                   AdmittedRequest& admitted) {
  return Must(PlanAdmission(
      {.kind = kind, .bytes = request.ByteSizeLong()}, limits,
      [&] { return request.SerializeAsString(); },
      [&](AdmittedRequest result) {
        admitted = std::move(result);
        return FillTask();
      }));
}

constexpr uint64_t kSeedCount = 100;

// A profile's stream may follow from its seed, and an operand may have a bad element.
bool WorksWithEverySeed(Spec spec) {
  for (spec.seed = 1; spec.seed <= kSeedCount; ++spec.seed) {
    const absl::StatusOr<Generator> generator = Generator::Create(spec);
    std::vector<std::byte> first(spec.dtype.size());
    if (!generator.ok() || !Must(generator->Open()).Fill(0, first).ok()) return false;
  }
  return true;
}

// At any stage of a batch of the tensor's first element, under many seeds.
int64_t MostUnchargedBytes(Spec spec, const Limits& limits) {
  std::vector<std::byte> out(kSmallBlockBytes);
  v1::GenerateTensorsRequest request;
  for (spec.seed = 1; spec.seed <= kSeedCount; ++spec.seed) {
    v1::BatchItem& item = *request.add_tensors();
    item.set_recipe(FormatRecipe(spec));
    item.mutable_range()->set_count(1);
  }
  // A request that takes the whole shared budget runs alone, and then may exceed it by itself.
  const auto allowed = [&, request_bytes = request.SpaceUsedLong()](uint64_t charged) {
    const bool alone = charged >= Budget::SharedBytes(limits);
    return static_cast<int64_t>(charged + (alone ? request_bytes : 0));
  };
  const test::HeapMeter heap;
  AdmittedRequest admitted;
  Preparation stages = Stages(RequestKind::kBatch, request, limits, admitted);
  int64_t most = 0;
  while (!Must(stages.advance(stages.needs))) {
    most = std::max(most, heap.held_bytes() - allowed(stages.needs.memory_bytes));
  }
  Batch batch(std::move(admitted));
  const FillTask task = batch.MakeTask();
  heap.TakePeakBytes();
  const Extent extent = task.cut(0, out.size());
  Must(task.fill(0, std::span(out).first(extent.bytes), {}));
  return std::max(most, heap.TakePeakBytes() - allowed(task.memory_bytes + task.sink_bytes));
}

TEST(AdmissionTest, NoBatchHoldsMoreThanItIsCharged) {
  MostUnchargedBytes({.shape = {1}}, {});  // Protobuf builds its descriptors once, and keeps them.
  test::RandomRecipes recipes(2);
  for (int checked = 0; checked < 100;) {
    const Generator generator = recipes.Next();
    const absl::StatusOr<Reader> reader = generator.Open();
    if (!reader.ok() || reader->cost({0, 1}).work > kInlineWork) continue;
    if (generator.recipe().size() > 5000 || reader->cost().memory_bytes > (3 << 19)) continue;
    if (!WorksWithEverySeed(generator.spec())) continue;
    SCOPED_TRACE(FormatRecipe(generator.spec(), 8));
    // With the second, the larger generators are built again when their turn comes.
    EXPECT_LE(MostUnchargedBytes(generator.spec(), {}), int64_t{kUnbudgetedBytes});
    EXPECT_LE(MostUnchargedBytes(generator.spec(), {.memory_budget = 4 << 20}),
              int64_t{kUnbudgetedBytes});
    ++checked;
  }
}

AdmittedRequest Admit(RequestKind kind, const google::protobuf::Message& request) {
  AdmittedRequest admitted;
  Preparation stages = Stages(kind, request, {}, admitted);
  while (!Must(stages.advance(stages.needs))) {
  }
  return admitted;
}

TEST(AdmissionTest, WorkThatEveryBlockWouldRepeatIsNotCutUp) {
  v1::GenerateTensorRequest request;
  request.set_recipe("float32[10000] truncated_normal(0,1,2,10) profile=torch");
  const AdmittedRequest admitted = Admit(RequestKind::kTensor, request);
  EXPECT_GE(admitted.items[0].blocks.block_elements, admitted.items[0].count);
  EXPECT_EQ(admitted.items[0].blocks.lane, Lane::kHeavy);
}

// Blocks on the pool's threads could only wait for the one that makes the row, and cannot be
// paused.
TEST(AdmissionTest, ALongRowIsCountedOnceAndGetsAThread) {
  for (const std::string step : {"sort", "softmax", "cumsum"}) {
    v1::GenerateTensorRequest request;
    request.set_recipe("float32[10000000] | " + step);
    const AdmittedItem whole = std::move(Admit(RequestKind::kTensor, request).items[0]);
    request.set_slice("-1");
    const AdmittedItem last = std::move(Admit(RequestKind::kTensor, request).items[0]);
    EXPECT_LE(whole.work, 3 * last.work) << step;
    EXPECT_GE(whole.blocks.block_elements * sizeof(float), kSmallBlockBytes) << step;
    EXPECT_EQ(std::pair(whole.blocks.lane, last.blocks.lane), std::pair(Lane::kHeavy, Lane::kHeavy))
        << step;
  }
}

TEST(AdmissionTest, AParameterIsChargedForEachUseBeforeItIsCompiled) {
  const ParameterTensor weights(std::vector<double>(4000, 1));
  constexpr int kUses = 100;
  std::string operands;
  for (int i = 0; i < kUses; ++i)
    operands += "{i32[1] categorical(sha256:" + weights.sha256() + "[4000])},";
  v1::GenerateTensorRequest request;
  request.set_recipe("i32[100] concat(" + operands + "axis=0)");
  request.add_parameter_tensors()->mutable_values()->Add(weights.values().begin(),
                                                         weights.values().end());
  AdmittedRequest admitted;
  Preparation stages = Stages(RequestKind::kTensor, request, {}, admitted);
  const test::HeapMeter heap;
  for (bool done = false; !done;) {
    const uint64_t charged = stages.needs.memory_bytes;
    done = Must(stages.advance(stages.needs)).has_value();
    EXPECT_LE(heap.TakePeakBytes(), static_cast<int64_t>(charged + kUnbudgetedBytes));
  }
  EXPECT_GE(admitted.memory_bytes, kUses * weights.values().size_bytes());
  EXPECT_GE(admitted.work, kUses * weights.values().size());
}

TEST(AdmissionTest, ATensorTakesTheSameWorkAloneAndInABatch) {
  test::RandomRecipes recipes(3);
  for (int checked = 0; checked < 100;) {
    const Generator generator = recipes.Next();
    const absl::StatusOr<Reader> reader = generator.Open();
    if (!reader.ok() || reader->cost().work > kHeavyWork) continue;
    if (reader->cost().memory_bytes > (1 << 20)) continue;
    SCOPED_TRACE(FormatRecipe(generator.spec(), 8));
    v1::GenerateTensorRequest alone;
    alone.set_recipe(FormatRecipe(generator.spec()));
    v1::GenerateTensorsRequest batch;
    batch.add_tensors()->set_recipe(alone.recipe());
    EXPECT_EQ(Admit(RequestKind::kTensor, alone).work, Admit(RequestKind::kBatch, batch).work);
    ++checked;
  }
}

TEST(AdmissionTest, AnOversizedRequestIsRefusedFromItsOutline) {
  const auto begin = [](const RequestOutline& outline) {
    return PlanAdmission(outline, {.max_request_bytes = 1000}, nullptr, nullptr).status();
  };
  constexpr auto kExhausted = absl::StatusCode::kResourceExhausted;
  EXPECT_EQ(begin({.bytes = 1000, .tensors = kMaxBatchTensors}), absl::OkStatus());
  EXPECT_TRUE(test::Fails(begin({.bytes = 1001}), "--max-request-bytes", kExhausted));
  EXPECT_TRUE(
      test::Fails(begin({.tensors = kMaxBatchTensors + 1}), "max_batch_tensors", kExhausted));
}

TEST(PeerTest, ACallsPeerIsSpeltAsItsSocketsIs) {
  const auto parts = [](std::string_view uri) {
    const Peer peer = Peer::OfCall(uri);
    return peer.host + " " + peer.port;
  };
  EXPECT_EQ(parts("ipv4:127.0.0.2:40000"), "127.0.0.2 40000");
  EXPECT_EQ(parts("ipv6:%5B::1%5D:40000"), "::1 40000");
  EXPECT_EQ(parts("ipv6:%5Bfe80::1%25eth0%5D:1"), "fe80::1 1");
  EXPECT_EQ(parts("unix:/tmp/a:1"), "unix ");
  EXPECT_EQ(parts(""), "unix ");
}

}  // namespace
}  // namespace tensorwell::server

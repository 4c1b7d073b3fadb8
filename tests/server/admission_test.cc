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

// At any stage of a batch of the tensor's first element, under many seeds.
int64_t MostUnchargedBytes(Spec spec, const Limits& limits) {
  std::vector<std::byte> out(kSmallBlockBytes);
  const test::HeapMeter heap;
  v1::GenerateTensorsRequest request;
  for (spec.seed = 1; spec.seed <= 100; ++spec.seed) {
    v1::BatchItem& item = *request.add_tensors();
    item.set_recipe(FormatRecipe(spec));
    item.mutable_range()->set_count(1);
  }
  Resources needs = Must(PlanCompiling({.bytes = request.ByteSizeLong()}, request, limits));
  // A request that takes the whole shared budget runs alone, and then may exceed it by itself.
  const auto allowed = [&, request_bytes = request.SpaceUsedLong()](uint64_t charged) {
    const bool alone = charged >= Budget::SharedBytes(limits);
    return static_cast<int64_t>(charged + (alone ? request_bytes : 0));
  };
  Batch batch(std::move(request), needs, limits);
  int64_t most = 0;
  while (!Must(batch.Advance(needs))) {
    most = std::max(most, heap.held_bytes() - allowed(needs.memory_bytes));
  }
  const FillTask& task = batch.task();
  heap.TakePeakBytes();
  const Extent extent = task.cut(0, out.size());
  Must(batch.Fill(0, std::span(out).first(extent.bytes), {}));
  return std::max(most, heap.TakePeakBytes() - allowed(task.memory_bytes + task.sink_bytes));
}

TEST(AdmissionTest, NoBatchHoldsMoreThanItIsCharged) {
  MostUnchargedBytes({.shape = {1}}, {});  // Protobuf builds its descriptors once, and keeps them.
  test::RandomRecipes recipes(2);
  for (int checked = 0; checked < 100;) {
    const Generator generator = recipes.Next();
    const absl::StatusOr<Reader> reader = generator.Open();
    if (!reader.ok() || reader->cost({0, 1}).work > kInlineWork) continue;
    if (generator.recipe().size() > 5000) continue;
    SCOPED_TRACE(FormatRecipe(generator.spec(), 8));
    // With the second, the larger generators are built again when their turn comes.
    EXPECT_LE(MostUnchargedBytes(generator.spec(), {}), int64_t{kUnbudgetedBytes});
    EXPECT_LE(MostUnchargedBytes(generator.spec(), {.memory_budget = 4 << 20}),
              int64_t{kUnbudgetedBytes});
    ++checked;
  }
}

FillTask Planned(const std::string& recipe) {
  v1::GenerateTensorsRequest request;
  request.add_tensors()->set_recipe(recipe);
  return Must(PrepareTensor(RequestKind::kTensor, request, {})).task;
}

TEST(AdmissionTest, WorkThatEveryBlockWouldRepeatIsNotCutUp) {
  const FillTask task = Planned("float32[10000] truncated_normal(0,1,2,10) profile=torch");
  EXPECT_GE(task.block_elements, task.count);
  EXPECT_EQ(task.lane, Lane::kHeavy);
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

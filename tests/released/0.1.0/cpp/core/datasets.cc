#include <filesystem>

#include "../expect.h"
#include "parts.h"
#include "tensorwell/core/datasets/dataset.h"

namespace released {
namespace {

namespace tw = tensorwell;
using tw::BadShard;

static_assert(BadShard::kMissing == 0 && BadShard::kShort == 1 && BadShard::kSwapped == 2 &&
              BadShard::kCorrupt == 3 && BadShard::kUnreadable == 4);
static_assert(tw::kDatasetFormatVersion >= 1 && tw::kDefaultShardBytes == 1 << 28 &&
              tw::kStoredPlanName == "tensorwell-plan.json" && tw::kMaxPlanBytes >= 1 << 30);

constexpr const char* kPlan =
    R"({"seed": 42, "shard_bytes": 32, "tensors": {"y": "int8[3]", "x": "float32[5,4] normal"}})";

void UsePlans() {
  const tw::Plan plan = Must(tw::Plan::Parse(kPlan));
  Expect(plan.seed() == 42 && plan.format() == tw::FileFormat::kNpy && plan.shard_bytes() == 32);
  Expect(plan.byte_size() == 83 && plan.shard_count() == 4 && plan.Warnings().empty());
  Expect(plan.DifferenceFrom(Must(tw::Plan::Parse(plan.ToJson(), tw::TensorLoader()))).empty());

  const std::span<const tw::PlannedTensor> tensors = plan.tensors();
  const tw::PlannedTensor& x = tensors[0];
  Expect(x.name == "x" && x.recipe == x.generator.recipe() && x.byte_size == 80);
  Expect(x.row_count == 5 && x.rows_per_shard == 2 && x.shard_count == 3);
  Expect(tensors[1].first_shard == 3);
  const tw::Shard shard = plan.shard(2);
  Expect(shard.tensor == &x && shard.path == "x/00002.npy" && shard.first_row == 4);
  Expect(shard.row_count == 1 && shard.byte_size == 16 && shard.range == tw::Range{16, 4});
  Expect(tw::WindowShape(shard.window) == tw::Shape{1, 4});

  for (const tw::Share& share : {Must(tw::ParseWorker("1/2")), tw::Share::OfWorker(1, 2),
                                 tw::Share{1, 2, 4}, tw::Share{.first = 1, .step = 2, .end = 4}}) {
    const tw::ShareSize size = tw::MeasureShare(plan, share);
    Expect(size.shard_count == 2 && size.byte_size == 35);
  }
}

void UseFolders() {
  const tw::Plan plan = Must(tw::Plan::Parse(kPlan));
  Must(tw::Dataset::CheckFolder(plan, "data"));
  Expect(absl::IsNotFound(tw::Dataset::Open("data").status()));
  const tw::Dataset made = Must(tw::Dataset::Create(plan, "data"));
  Expect(Must(made.Write(tw::Share::OfShard(3))).written_bytes == 3);
  const tw::DatasetReport written = Must(made.Write());
  Expect(written.shard_count == 4 && written.written_count == 3 && written.bad_count == 0);
  made.RemoveLeftovers();

  const tw::Dataset dataset = Must(tw::Dataset::Open(made.folder()));
  const tw::Plan stored = Must(tw::Plan::Load(dataset.folder() / tw::kStoredPlanName));
  Expect(dataset.plan().ToJson() == plan.ToJson() && stored.ToJson() == plan.ToJson());

  std::filesystem::copy_file("data/x/00000.npy", "data/x/00001.npy",
                             std::filesystem::copy_options::overwrite_existing);
  std::vector<BadShard> bad;
  uint64_t done = 0;
  int sourced = 0;
  const tw::ShardSource source = [&](const tw::Generator& generator, const tw::Range& range,
                                     const tw::ChunkVisitor& visitor) {
    ++sourced;
    return tw::VisitChunks(Must(generator.Open()), range, visitor);
  };
  const tw::DatasetOptions options{
      .read = {.threads = 1},
      .source = source,
      .on_progress =
          [&](uint64_t bytes) {
            done = bytes;
            return absl::OkStatus();
          },
      .on_bad_shard = [&](const BadShard& shard) { bad.push_back(shard); }};
  Expect(Must(dataset.Verify({}, options)).bad_count == 1 && done == 83 && sourced >= 4);
  Expect(bad.at(0).kind == BadShard::kSwapped && tw::BadShardKindName(bad[0].kind) == "swapped");
  Expect(bad[0].index == 1 && bad[0].path == "x/00001.npy" && bad[0].tensor == "x");
  Expect(bad[0].first_bad_element == tw::Shape{2, 0} && bad[0].holds == "x/00000.npy");
  Expect(!bad[0].detail.empty());
  Expect(Must(dataset.Repair()).written_count == 1 && Must(dataset.Verify()).bad_count == 0);
}

}  // namespace

void UseDatasets() {
  UsePlans();
  UseFolders();
}

}  // namespace released

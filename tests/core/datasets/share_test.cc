#include "tensorwell/core/datasets/share.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "tensorwell/core/testing/cursor.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell {
namespace {

using test::Fails;
using test::Must;

TEST(ShareTest, MeasureEqualsTheSumOverItsShards) {
  const Plan plan = Must(Plan::Parse(R"({"shard_bytes": 50, "tensors": {
      "a": "f32[101,3]", "b": "u8[]", "c": "i16[0,9]", "d": "f64[9,9]", "e": "u8[7,0]"}})"));
  Cursor random(2);
  for (int trial = 0; trial < 300; ++trial) {
    const Share share = {random.Integer<uint64_t>(0, 45), random.Integer<uint64_t>(1, 9),
                         random.Integer<uint64_t>(0, 60)};
    ShareSize sum;
    for (uint64_t i = share.first; i < std::min(share.end, plan.shard_count()); i += share.step) {
      ++sum.shard_count;
      sum.byte_size += plan.shard(i).byte_size;
    }
    EXPECT_EQ(MeasureShare(plan, share).shard_count, sum.shard_count);
    EXPECT_EQ(MeasureShare(plan, share).byte_size, sum.byte_size);
  }
  EXPECT_EQ(MeasureShare(plan, {}).byte_size, plan.byte_size());
}

TEST(ShareTest, WorkersCountFromZero) {
  EXPECT_EQ(Must(ParseWorker("010/12")).first, 10);
  for (const char* text : {"3/3", "0/0", "-1/3", "1", "1/", "/3", "1/2/3", ""}) {
    EXPECT_TRUE(Fails(ParseWorker(text), "counts from 0")) << text;
  }
}

// What "auto" gives when only these variables are set, as "I/N", or else the error.
std::string AutoWorker(const std::string& assignments) {
  std::vector<std::string> entries = absl::StrSplit(assignments, ' ');
  std::vector<char*> environment;
  environment.reserve(entries.size() + 1);
  for (std::string& entry : entries) environment.push_back(entry.data());
  environment.push_back(nullptr);
  char** const own = std::exchange(environ, environment.data());
  const absl::StatusOr<Share> share = ParseWorker("auto");
  environ = own;
  if (!share.ok()) return std::string(share.status().message());
  return std::to_string(share->first) + "/" + std::to_string(share->step);
}

TEST(ShareTest, TheInnermostLauncherGivesTheWorker) {
  std::string variables = "SLURM_JOB_ID=9 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_NTASKS=2";
  EXPECT_EQ(AutoWorker(variables), "1/2");
  for (const auto& [inner, worker] : {std::pair("PMI_RANK=2 PMI_SIZE=3", "2/3"),
                                      {"OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=5", "3/5"},
                                      {"RANK=6 WORLD_SIZE=8", "6/8"}}) {
    EXPECT_EQ(AutoWorker(inner), worker);
    variables += std::string(" ") + inner;
    EXPECT_EQ(AutoWorker(variables), worker);
  }
}

TEST(ShareTest, MpirunInABatchScriptDividesItsJobsShare) {
  const std::string script = "SLURM_JOB_ID=9 SLURM_PROCID=0 SLURM_NTASKS=4 ";
  const std::string array =
      "SLURM_ARRAY_TASK_ID=2 SLURM_ARRAY_TASK_COUNT=3 SLURM_ARRAY_TASK_MIN=0 "
      "SLURM_ARRAY_TASK_MAX=2 ";
  EXPECT_EQ(AutoWorker(script + "PMI_RANK=0 PMI_SIZE=4"), "0/4");
  EXPECT_EQ(AutoWorker(script + "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=4"), "0/4");
  EXPECT_EQ(AutoWorker(script + array + "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4"), "9/12");
}

TEST(ShareTest, ARankNeverTakesAnotherLaunchersCount) {
  using ::testing::HasSubstr;
  const std::string srun = "SLURM_PROCID=1 SLURM_NTASKS=2 ";
  const std::string pmi2 = srun + "PMI_RANK=1 PMI_SIZE=2 ";
  EXPECT_THAT(AutoWorker(srun + "PMI_RANK=0"), HasSubstr("PMI_SIZE is not set"));
  EXPECT_THAT(AutoWorker(pmi2 + "OMPI_COMM_WORLD_RANK=0"),
              HasSubstr("OMPI_COMM_WORLD_SIZE is not set"));
  EXPECT_THAT(AutoWorker(pmi2 + "PMI_ID=0"), HasSubstr("-pmi-port"));
  EXPECT_THAT(AutoWorker("PMI_RANK=2 PMI_SIZE=2"), HasSubstr("PMI_SIZE is only 2"));
  // A count alone, or an empty rank, is no sign of a launcher.
  EXPECT_EQ(AutoWorker(srun + "PMI_SIZE=7 OMPI_COMM_WORLD_RANK= OMPI_COMM_WORLD_SIZE=7"), "1/2");
}

}  // namespace
}  // namespace tensorwell

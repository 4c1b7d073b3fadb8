#include "tensorwell/core/datasets/share.h"

#include <algorithm>
#include <cstdint>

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

}  // namespace
}  // namespace tensorwell

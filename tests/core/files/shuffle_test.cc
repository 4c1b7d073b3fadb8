#include "tensorwell/core/shuffle.h"

#include <algorithm>
#include <string>
#include <vector>

#include "tensorwell/tests/support/testing.h"

namespace tensorwell {
namespace {

using test::Fails;
using test::Must;

TEST(ShuffleTest, MovesRowsByThePermutationAndUnshufflePutsThemBack) {
  for (const char* recipe : {"float32[300]", "int64[7]", "bool[256,3]", "S5[9,2]", "bf16[1000,2,3]",
                             "complex128[1,4]", "uint8[5,0]", "int8[0,4]"}) {
    SCOPED_TRACE(recipe);
    const Tensor in = Must(Generate(recipe));
    const Shuffled out = Must(Shuffle(in, {.seed = 5, .stream = 9}));
    const size_t rows = in.shape()[0];
    const Tensor order =
        Must(Generate("int64[" + std::to_string(rows) + "] permutation seed=5 stream=9"));
    ASSERT_TRUE(std::ranges::equal(out.indices, Must(order.View<int64_t>())));
    EXPECT_EQ(out.tensor.shape(), in.shape());
    for (size_t i = 0; i < rows; ++i) {
      const size_t size = in.bytes().size() / rows;
      ASSERT_TRUE(std::ranges::equal(out.tensor.bytes().subspan(i * size, size),
                                     in.bytes().subspan(out.indices[i] * size, size)));
    }
    const Tensor back = Must(Unshuffle(out.tensor, out.indices));
    EXPECT_TRUE(std::ranges::equal(back.bytes(), in.bytes()));
  }
}

TEST(ShuffleTest, RefusesIndicesThatAreNotAPermutation) {
  const Tensor in = Must(Generate("float32[3,2]"));
  using Indices = std::vector<int64_t>;
  EXPECT_TRUE(Fails(Unshuffle(in, Indices{0, 1}), "2 elements, but there are 3 rows"));
  EXPECT_TRUE(Fails(Unshuffle(in, Indices{0, 3, 1}), "indices[1] is 3"));
  EXPECT_TRUE(Fails(Unshuffle(in, Indices{0, 1, -1}), "indices[2] is -1"));
  EXPECT_TRUE(Fails(Unshuffle(in, Indices{2, 2, 0}), "indices[1] is 2 again"));
}

TEST(ShuffleTest, RefusesScalarsBadBuffersAndMoreRowsThanMemoryHolds) {
  EXPECT_TRUE(Fails(Shuffle(Must(Generate("float32[]")), {}), "scalar"));
  std::vector<std::byte> memory(16);
  const std::span all(memory);
  const std::vector<int64_t> swap = {1, 0};
  EXPECT_TRUE(Fails(ShuffleRows(all.first(8), 2, swap, all.subspan(4, 8)), "overlaps"));
  EXPECT_TRUE(Fails(ShuffleRows(all.first(8), 2, swap, all.last(6)), "6 bytes"));
  EXPECT_TRUE(Fails(UnshuffleRows(all.first(7), 2, swap, all.last(7)), "does not divide"));
  EXPECT_TRUE(Fails(ShuffleIndices(uint64_t{1} << 55, {}), "indices",
                    absl::StatusCode::kResourceExhausted));
}

}  // namespace
}  // namespace tensorwell

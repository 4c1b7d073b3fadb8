// Index arrays as C++ gives them. tests/client/python/test_index_arrays.py compares with NumPy.

#include <vector>

#include "tensorwell/tests/support/core.h"

namespace tensorwell::test {
namespace {

IndexArray Rows(std::vector<int64_t> rows) { return IndexArray(std::move(rows)); }

TEST(IndexTest, AnArrayPicksInItsOwnOrder) {
  const Spec spec = Must(ParseRecipe("int32[2,100] iota"));
  const Tensor picked = Must(Generate(spec, {{}, {.indices = IndexArray({2, 2}, {5, 99, 17, 5})}}));
  EXPECT_EQ(picked.shape(), (Shape{2, 2, 2}));
  EXPECT_TRUE(
      std::ranges::equal(Must(picked.View<int32_t>()), std::vector{5, 99, 17, 5, 5, 99, 17, 5}));
}

TEST(IndexTest, CoordinatesFollowAnArrayThatComesFirst) {
  const Window window = Must(
      ResolveWindow({{.start = 3, .drop = true}, {}, {.indices = Rows({1, 4})}}, Shape{4, 3, 5}));
  EXPECT_EQ(WindowShape(window), (Shape{2, 3}));
  EXPECT_EQ(TensorCoordinates(window, 5), (Shape{3, 2, 4}));
  EXPECT_EQ(FormatSlice(window), "3,0:3,[1,4]");
}

TEST(IndexTest, BadArraysAreRefused) {
  const auto resolve = [](const Window& window) { return ResolveWindow(window, Shape{4, 4}); };
  EXPECT_TRUE(Fails(resolve({{.indices = Rows({4})}}), "index 4 is outside axis 0"));
  EXPECT_TRUE(Fails(resolve({{.indices = Rows({-1})}}), "index -1"));
  EXPECT_TRUE(Fails(resolve({{.indices = IndexArray({3}, {1, 2})}}), "shape [3] and 2 values"));
  EXPECT_TRUE(Fails(resolve({{.step = 2, .indices = Rows({1})}}), "step"));
  EXPECT_TRUE(Fails(resolve({{.indices = Rows({1})}, {.indices = Rows({1})}}), "two axes"));
  EXPECT_TRUE(Fails(resolve({{}, {.indices = Rows({1}), .leading = true}}), "no axis is dropped"));
  EXPECT_TRUE(Fails(resolve({{.leading = true}}), "no indices"));
  EXPECT_TRUE(Fails(resolve({{.indices = IndexArray(Shape(kMaxRank, 1), {0})}}), "rank"));
}

TEST(IndexTest, OuterBracketsAreNumPys) {
  const Shape shape = {100, 100, 100};
  EXPECT_EQ(WindowShape(Must(ParseSlice("[5,99,17]", shape))), Shape{});
  for (const char* text : {"[[5,99,17]]", "[5,99,17],:", " [ 5, 99, 17 ] , ", "([5,-1,17],...)"}) {
    EXPECT_EQ(FormatSlice(Must(ParseSlice(text, shape))), "[5,99,17],0:100,0:100") << text;
  }
  EXPECT_TRUE(Fails(ParseSlice("[1,2],[3,4]", shape), "two axes"));
  EXPECT_TRUE(Fails(ParseSlice("[1,2,3,4]", shape), "[[5,99,17]]"));
  EXPECT_TRUE(Fails(ParseSlice("[[True,False]]", shape), "mask"));
}

TEST(IndexTest, ACostCountsTheIndicesAndOnlyTheBlocksTouched) {
  const Generator generator = Must(Generator::Create(
      Must(ParseRecipe("float32[1000000000,1000000] normal | dequantize(mxfp4)"))));
  const Cost few =
      Must(generator.Open({{.indices = Rows({999'999'999, 0})}, {.count = 40}})).cost();
  EXPECT_LT(few.work, 10'000U);
  const Cost many = Must(generator.Open({{.indices = Rows(std::vector<int64_t>(1002))}})).cost();
  EXPECT_EQ(many.memory_bytes - few.memory_bytes, 8000U);
}

}  // namespace
}  // namespace tensorwell::test

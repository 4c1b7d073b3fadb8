#include "tensorwell/core/testing/helpers.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <set>
#include <sstream>
#include <stdexcept>
#include <thread>
#include <tuple>
#include <vector>

#include "gmock/gmock.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell {
namespace {

using test::Fails;
using test::Must;

TEST(CursorTest, TheSameRecipeInBracesDiffersInTheNextDraw) {
  for (const char* recipe :
       {"float32[4] {float32[4] normal}", "float32[4] top({float32[9] normal})",
        "float32[4] constant(1) | add({float32[4] {float32[4] normal}})",
        "int64[4] offsets({int32[3] uniform(0,1000000)})"}) {
    SCOPED_TRACE(recipe);
    Cursor cursor(7);
    const std::vector<float> first = Must(ToFloats(cursor.Draw(recipe)));
    const std::vector<float> second = Must(ToFloats(cursor.Draw(recipe)));
    EXPECT_NE(first, second);
    EXPECT_EQ(Must(ToFloats(Must(Generate(cursor.last_recipe())))), second);
  }
}

TEST(CursorTest, ABadElementThrowsAndLeavesItWhereItWas) {
  Cursor cursor(7);
  EXPECT_THROW(cursor.Draw("float32[4] normal(0,{float32[4] uniform(-2,-1)})"),
               std::invalid_argument);
  EXPECT_EQ(cursor.counter(), Counter());
}

TEST(CursorTest, ThreadsThatShareOneGetEachDrawOnce) {
  for (Cursor shared : {Cursor(7), Cursor::WithProfile(7, "torch")}) {
    Cursor alone = shared;
    std::vector<double> drawn(8000);
    {
      std::vector<std::jthread> threads;
      threads.reserve(4);
      for (size_t first = 0; first < 4; ++first) {
        threads.emplace_back([&, first] {
          for (size_t i = first; i < drawn.size(); i += 4) drawn[i] = shared.Float<double>();
        });
      }
    }
    std::vector<double> expected(drawn.size());
    for (double& value : expected) value = alone.Float<double>();
    std::ranges::sort(drawn);
    std::ranges::sort(expected);
    EXPECT_EQ(drawn, expected);
    EXPECT_EQ(shared.counter(), alone.counter());
  }
}

TEST(CursorTest, SuccessiveDrawsAreSuccessiveBlocksOfOneStream) {
  const Tensor stream = Must(Generate("float32[20] uniform seed=7 name=t"));
  const std::span<const float> words = Must(stream.View<float>());
  Cursor random(7, "t");
  EXPECT_EQ(random.Float(), words[0]);
  std::array<float, 5> five = {};
  random.Fill(five, "uniform");
  EXPECT_TRUE(std::ranges::equal(five, words.subspan(4, 5)));
  random.Integer(0, 10);
  EXPECT_EQ(Must(ToFloats(random.Draw("float32[2,2] uniform")))[3], words[19]);
  EXPECT_EQ(random.counter(), (Counter{StreamForName("t"), 5}));
}

TEST(CursorTest, TheLastRecipeMakesTheDrawAgainEvenPastACarry) {
  Cursor random(3, Counter{.stream = 1, .offset = UINT64_MAX - 2});
  for (const char* distribution : {"normal(1,2)", "gamma(0.5)", "", "uniform(-3,9)"}) {
    const Tensor drawn = random.Draw(DType::kBfloat16, {3, 3}, distribution);
    const Tensor again = Must(Generate(random.last_recipe()));
    EXPECT_TRUE(std::ranges::equal(drawn.bytes(), again.bytes())) << random.last_recipe();
  }
  EXPECT_EQ(random.counter(), (Counter{2, 9}));
}

TEST(CursorTest, ScalarsCoverTheirRanges) {
  Cursor random(1);
  std::set<int64_t> faces;
  std::set<int64_t> sizes;
  int small_count = 0;
  for (int i = 0; i < 2000; ++i) {
    faces.insert(random.Integer(-1, 3));
    sizes.insert(random.Size(4, 4));
    small_count += random.Size(100, 1'000'000) <= 100;
    EXPECT_GE(random.Integer<uint64_t>(UINT64_MAX - 2, UINT64_MAX), UINT64_MAX - 2);
    EXPECT_NEAR(random.Float<double>(5, 7), 6, 1);
  }
  EXPECT_EQ(faces, (std::set<int64_t>{-1, 0, 1, 2}));
  EXPECT_EQ(sizes, (std::set<int64_t>{1, 2, 3, 4}));
  EXPECT_NEAR(small_count, 1800, 67);  // Five standard deviations.
  EXPECT_EQ(random.Size(1, 1), 1);
}

TEST(CursorTest, ABadArgumentThrowsAndDrawsNothing) {
  Cursor random;
  EXPECT_THROW(random.Integer(3, 3), std::invalid_argument);
  EXPECT_THROW(random.Size(5, 0), std::invalid_argument);
  EXPECT_THROW(random.Draw("float32[2] seed=1"), std::invalid_argument);
  EXPECT_THROW(random.Draw(DType::kInt8, {2}, "gamma(1)"), std::invalid_argument);
  EXPECT_THROW(DrawConvolution(random, {.max_stride = 0}), std::invalid_argument);
  EXPECT_EQ(random.counter(), Counter{});
}

TEST(CursorTest, IntegerBoundsDoNotWrap) {
  Cursor random(7);
  const uint8_t byte = random.Integer<uint8_t>(0, 256);
  const Tensor expected = Must(Generate("uint8[] uniform(0,256) seed=7"));
  EXPECT_EQ(byte, Must(expected.View<uint8_t>())[0]);
  EXPECT_EQ(random.Integer<int8_t>(127, 128), 127);
  EXPECT_EQ(Cursor(7).Integer<int16_t>(-5, size_t{900}),
            Cursor(7).Integer<int16_t>(int16_t{-5}, int16_t{900}));
  EXPECT_EQ(Cursor(7).Integer<uint32_t>(0, -1), Cursor(7).Integer<uint32_t>(0U, UINT32_MAX));
  EXPECT_EQ(Cursor(7).Integer<int32_t>(0x80000000, 0), Cursor(7).Integer<int32_t>(INT32_MIN, 0));
  EXPECT_THROW(random.Integer<uint8_t>(10, 300), std::invalid_argument);
  EXPECT_THROW(random.Integer(5, UINT64_MAX), std::invalid_argument);
}

TEST(CursorTest, SizeNamesItsOwnArgument) {
  EXPECT_THAT([] { Cursor().Size(0, 10); }, testing::ThrowsMessage<std::invalid_argument>(
                                                testing::HasSubstr("usually_at_most is 0")));
}

TEST(ConvertTest, EveryRealDTypeConverts) {
  for (const DType dtype : NumericDTypes()) {
    const Tensor ones = Must(Generate(dtype.name() + "[2] constant(1)"));
    if (dtype.is_complex()) {
      EXPECT_TRUE(Fails(ToFloats(ones), dtype.name()));
      continue;
    }
    EXPECT_EQ(Must(ToFloats(ones)), std::vector<float>(2, 1));
    EXPECT_EQ(Must(ToInt64s(ones)), std::vector<int64_t>(2, 1));
  }
}

TEST(ConvertTest, NothingIsLostSilently) {
  const auto constant = [](const std::string& dtype, const std::string& value) {
    return Must(Generate(dtype + "[1,1] constant(" + value + ")"));
  };
  EXPECT_EQ(Must(ToInt64s(constant("int64", "-9223372036854775807")))[0], INT64_MIN + 1);
  EXPECT_EQ(Must(ToFloats(constant("bfloat16", "-0.15625")))[0], -0.15625F);
  // 2^60 + 2^36 + 1, which would round down by way of a double.
  EXPECT_EQ(Must(ToFloats(constant("int64", "1152921573326323713")))[0], 0x1.000002p60F);
  EXPECT_TRUE(Fails(ToInt64s(constant("uint64", "9223372036854775808")), "element [0,0]"));
  EXPECT_TRUE(Fails(ToInt64s(constant("float32", "1.5")), "1.5"));
  EXPECT_TRUE(Fails(ToFloats(constant("float64", "1e39")), "float32 cannot hold"));
  EXPECT_TRUE(Fails(ToInt64s(Must(Generate("S3[1]"))), "S3"));
}

TEST(ConvolutionTest, ShapesAndPaddingMatchJax) {
  std::ifstream file(test::DataPath("convolution_shapes.txt"));
  int case_count = 0;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with('#')) continue;
    SCOPED_TRACE(line);
    ++case_count;
    std::string padding;
    ConvolutionAxis given;
    std::array<int64_t, 3> jax = {};
    std::istringstream(line) >> padding >> given.input >> given.kernel >> given.stride >>
        given.dilation >> jax[0] >> jax[1] >> jax[2];
    const auto resolved = ResolveConvolution(
        {.padding = padding == "SAME" ? Padding::kSame : Padding::kValid, .axes = {given}});
    if (jax[0] == 0) {
      EXPECT_TRUE(Fails(resolved, "axes[0]: the output would be empty"));
    } else {
      const ConvolutionAxis axis = Must(resolved).axes[0];
      EXPECT_EQ((std::array{axis.output, axis.pad_before, axis.pad_after}), jax);
    }
  }
  EXPECT_EQ(case_count, 720);
}

TEST(ConvolutionTest, ShapesPutChannelsLastAndBadSizesAreRefused) {
  const Convolution convolution =
      Must(ResolveConvolution({2, 3, 8, Padding::kValid, {{9, 3, 2}, {5, 1}}}));
  EXPECT_EQ(convolution.output_shape(), (Shape{2, 4, 5, 8}));
  EXPECT_EQ(convolution.ToString(),
            "input=[2,9,5,3] kernel=[3,1,3,8] strides=[2,1] dilations=[1,1] padding=VALID");
  EXPECT_TRUE(Fails(ResolveConvolution({.axes = {{}, {.stride = 0}}}), "axes[1]: stride is 0"));
  EXPECT_TRUE(Fails(ResolveConvolution({.batch = 0}), "batch"));
  EXPECT_TRUE(Fails(ResolveConvolution({.axes = {{1, 3, 1, INT64_MAX}}}), "overflows"));
}

TEST(ConvolutionTest, RandomCasesAreExactlyTheValidOnes) {
  using Case = std::tuple<Padding, int64_t, int64_t, int64_t, int64_t>;
  std::set<Case> valid;
  for (int i = 0; i < 2 * 4 * 3 * 2 * 2; ++i) {
    const auto padding = static_cast<Padding>(i % 2);
    const ConvolutionAxis a = {i / 2 % 4 + 1, i / 8 % 3 + 1, i / 24 % 2 + 1, i / 48 + 1};
    if (ResolveConvolution({.padding = padding, .axes = {a}}).ok()) {
      valid.emplace(padding, a.input, a.kernel, a.stride, a.dilation);
    }
  }
  std::set<Case> drawn;
  Cursor random(4);
  for (int i = 0; i < 4000; ++i) {
    const Convolution c = DrawConvolution(
        random,
        {.axis_count = 1, .max_input = 4, .max_kernel = 3, .max_stride = 2, .max_dilation = 2});
    const ConvolutionAxis& a = c.axes[0];
    drawn.emplace(c.padding, a.input, a.kernel, a.stride, a.dilation);
  }
  EXPECT_EQ(drawn, valid);
}

}  // namespace
}  // namespace tensorwell

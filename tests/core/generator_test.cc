// What a generator accepts, what it refuses, and how it says so.

#include "tensorwell/core/scalar.h"
#include "tensorwell/core/status.h"
#include "tensorwell/tests/support/core.h"

namespace tensorwell::test {
namespace {

absl::StatusOr<Generator> Create(std::string_view recipe) {
  TW_ASSIGN_OR_RETURN(Spec spec, ParseRecipe(recipe));
  return Generator::Create(std::move(spec));
}

TEST(GeneratorTest, RefusesBadSpecsByName) {
  const std::pair<const char*, const char*> cases[] = {
      {"f32[4294967296,4294967296,2]", "shape [4294967296,4294967296,2] has 2^63 or more"},
      {"c64[4611686018427387904]", "counting each part"},
      {"f32[2,-1]", "negative size -1 on axis 1"},
      {"f32[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]", "rank 33"},
      {"f32[2] uniform(nan,1)", "low is nan"},
      {"f32[2] uniform(0,inf)", "high is inf"},
      {"f32[2] uniform(2,1)", "put low below high"},
      {"f32[2] uniform(1,1)", "put low below high"},
      {"f32[2] uniform(0,1e39)", "overflows float32"},
      {"f16[2] uniform(0,70000)", "high is 70000, but float16 reaches only 65504"},
      {"bf16[2] uniform(1.001,1.002)", "holds no bfloat16"},
      {"u8[2] uniform(0,300)", "uint8: uniform: high is 300"},
      {"u8[2] uniform(-1,3)", "low is -1"},
      {"i32[2] uniform(0.5,3)", "low is 0.5"},
      {"i32[2] uniform(5,5)", "put low below high"},
      {"u64[2] uniform(0,18446744073709551617)", "whole number"},
      {"i64[2] uniform(0,9007199254740992.5)", "whole number"},
      {"f32[2] uniform([0,2],2)", "low is 2 and high is 2"},
      {"bool[2] uniform", "bernoulli"},
      {"S4[2] uniform(0,10)", "only uniform(0,62)"},
      {"S4[2] constant(1)", "dtype is S4"},
      {"i32[2] gamma(1)", "dtype is int32, but distribution gamma makes only a float"},
      {"bool[2] bits", "a numeric dtype"},
      {"c64[2] bernoulli", "dtype is complex64"},
      {"f32[2] normal(0,-1)", "stddev is -1"},
      {"f32[2,3] normal(0,[[1,1,1],[1,1,nan]])", "stddev[1,2] is nan"},
      {"f32[2,3] normal([1,2])", "mean has shape [2], which does not broadcast to [2,3]"},
      {"f32[3] normal([[1,2,3]])", "does not broadcast"},
      {"f32[2] normal(sha256:00[2])", "give its values"},
      {"bool[2] bernoulli(1.5)", "p is 1.5"},
      {"i8[2] constant(128)", "value is 128"},
      {"bool[2] constant(2)", "value is 2"},
      {"e4m3[2] constant(inf)", "value is inf"},
      {"f32[2] constant", "value is missing"},
      {"f32[2] truncated_normal(0,1,3,2)", "put low below high"},
      {"f32[2] truncated_normal(0,1,nan,2)", "low is nan"},
      {"f32[2] truncated_normal(0,0,1,2)", "mean is 0"},
      {"f16[2] truncated_normal(0,1,1e6,inf)", "holds no float16"},
      {"f32[2] exponential(0)", "rate is 0"},
      {"f32[2] exponential(1,percentile=0.9,value=4)", "not both"},
      {"f32[2] exponential(1,scale=4)", "scale stands for rate"},
      {"f32[2] exponential(percentile=0.9,value=4,scale=4)", "stand for scale"},
      {"f32[2] exponential(scale=0)", "scale is 0"},
      {"f32[2] exponential(scale=1e-40)", "out of range"},
      {"f32[2] exponential(percentile=90,value=4)", "percentile is 90"},
      {"f32[2] exponential(percentile=0.9)", "value is missing"},
      {"i8[2] exponential(1,0.5)", "max is 0.5"},
      {"i8[2] exponential(1,300)", "from 1 to 127"},
      {"f32[2] log_uniform(0,1)", "low is 0"},
      {"f32[2] gamma(0)", "shape is 0"},
      {"f32[2] gamma(1,[1,-1])", "scale[1] is -1"},
      {"f32[2] beta(1)", "beta is missing"},
      {"i32[2] poisson(nan)", "rate is nan"},
      {"i32[2] poisson(inf)", "rate is inf"},
      {"i32[2] poisson(-1)", "rate is -1"},
      {"u8[2] poisson(256)", "from 0 to 255"},
      {"i64[2] poisson(2e15)", "from 0 to 1e+15"},
      {"i32[2] categorical([])", "no value above 0"},
      {"i32[2] categorical([0,0])", "no value above 0"},
      {"i32[2] categorical([1,-2])", "weights[1] is -2"},
      {"i32[2] categorical([[1,2],[0,0]])", "weights[1] has no value above 0"},
      {"i32[2] categorical([[1],[1],[1]])", "without its last axis"},
      {"i32[2] categorical([1],logits=[1])", "only one"},
      {"i8[200] iota", "last value is 199"},
      {"f32[] dirichlet(1)", "add an axis"},
      {"f32[2] normal | tril", "last two axes"},
      {"f32[2,3] | symmetric", "axes equal"},
      {"u8[2] | signed", "a dtype with a sign"},
      {"S2[2] | pad", "steps take only"},
      {"i8[2] | sprinkle(nan=0.1)", "int8 has no such value"},
      {"f32[2] | sprinkle(nan=0.6,inf=0.6)", "add up to 1.2"},
      {"f32[2,4] | sparse(5,4)", "keep is 5"},
      {"f32[2,32] | quantize(mxfp4)", "makes float4_e2m1fn"},
      {"f32[2,32] | dequantize(nvfp4)", "needs tensor_scale"},
      {"f32[2,32] | dequantize(int8,rounding=up)", "no option rounding"},
      {"f32[2,1] | scales(int8)", "shape is missing"},
      {"e8m0[2,3] | scales(mxfp4,shape=[2,100])", "has scales of shape [2,4]"},
      {"f32[2,2] normal | tril profile=torch", "takes no steps"},
      {"i64[2,2] permutation(axis=0) profile=torch", "has no axis"},
      {"u32[2,2] bits | tril engine=mt19937", "not steps"},
      {"i8[129] permutation", "ends at 127"},
      {"i32[2] permutation(inverse=2)", "true or false"},
      {"f32[2] stream=1 name=x", "give only one"},
      {"f32[2] stream=1 engine=threefry2x32", "stream is 1"},
      {"f32[2] name=x engine=threefry2x32", "name is \"x\""},
      {"f32[2] engine=mt19937", "makes only bits"},
      {"u64[2] bits engine=philox4x64", "numpy profile"},
  };
  for (const auto& [recipe, message] : cases) EXPECT_TRUE(Fails(Create(recipe), message)) << recipe;
  EXPECT_TRUE(Fails(Create("f32[2] version=2"), "upgrade", absl::StatusCode::kUnimplemented));
}

TEST(GeneratorTest, RefusesWhatOnlyCodeCanWrite) {
  const auto with = [](Distribution distribution) {
    return Generator::Create({.dtype = DType::kInt8, .distribution = std::move(distribution)});
  };
  EXPECT_TRUE(Fails(with({"gauss"}), "\"gauss\" is unknown"));
  EXPECT_TRUE(Fails(with({"poisson", {{"rate", 1}, {"Rate", 2}}}), "rate is given twice"));
  EXPECT_TRUE(Fails(with({"poisson", {{"rate", "high"}}}), "must be a number"));
  EXPECT_TRUE(Fails(with({"poisson", {{"rate", ParameterTensor({3}, {1})}}}), "but 1 values"));
  EXPECT_TRUE(Fails(with({"categorical", {{"weights", ParameterTensor(std::vector(129, 1.0))}}}),
                    "can take 128"));
  EXPECT_TRUE(Fails(Generator::Create({.dtype = DType::String(4097)}), "S4097"));
  EXPECT_TRUE(Fails(Generator::Create({.name = "\xff"}), "UTF-8"));
}

TEST(GeneratorTest, SpellsOutDefaults) {
  const std::pair<const char*, const char*> cases[] = {
      {"f32[2,3]", "float32[2,3] uniform(-0.5,0.5) seed=0"},
      {"bool[]", "bool[] bernoulli(0.5) seed=0"},
      {"S3[1]", "S3[1] uniform(0,62) seed=0"},
      {"u64[1] uniform", "uint64[1] uniform(0,18446744073709551616) seed=0"},
      {"bf16[1] normal(stddev=0.02) name=q", "bfloat16[1] normal(0,0.02) seed=0 name=q"},
      {"f32[1] truncated_normal(1,2)", "float32[1] truncated_normal(1,2,-3,5) seed=0"},
      {"f32[1] exponential(max=inf)", "float32[1] exponential(1) seed=0"},
      {"i32[1] exponential(value=4,percentile=.9,max=9)",
       "int32[1] exponential(max=9,percentile=0.9,value=4) seed=0"},
      {"i8[1] permutation seed=9007199254740993",
       "int8[1] permutation(inverse=false) seed=9007199254740993"},
  };
  for (const auto& [recipe, resolved] : cases) {
    EXPECT_EQ(Must(Create(recipe)).recipe(),
              absl::StrFormat("%s engine=philox4x32 version=1", resolved));
  }
  // FNV-1a's published value for "foobar".
  EXPECT_EQ(Must(Create("f32[1] name=foobar")).spec().stream, 0x85944171F73967E8);
}

TEST(ReaderTest, RefusesWindowsAndRangesOutsideTheTensor) {
  const Generator generator = Must(Create("f32[4,5]"));
  EXPECT_TRUE(Fails(generator.Open({{}, {}, {}}), "window has 3 axes"));
  EXPECT_TRUE(Fails(generator.Open({{.start = -1}}), "start is -1"));
  EXPECT_TRUE(Fails(generator.Open({{}, {.start = 6}}), "start is 6 on axis 1"));
  EXPECT_TRUE(Fails(generator.Open({{.start = 4, .drop = true}}), "start is 4"));
  EXPECT_TRUE(Fails(generator.Open({{.start = 1, .count = 3, .step = 2}}), "room for 2"));
  EXPECT_TRUE(Fails(generator.Open({{.count = 2, .step = INT64_MIN}}), "room for 1"));
  EXPECT_TRUE(Fails(generator.Open({{.count = -1}}), "count is -1"));
  EXPECT_TRUE(Fails(generator.Open({{.step = 0}}), "step is 0"));
  EXPECT_TRUE(Fails(generator.Open({{.count = 2, .drop = true}}), "dropped"));
  EXPECT_TRUE(Fails(Must(Create("f32[4611686018427387904]")).Open(), "2^63 bytes"));

  const Reader reader = Must(generator.Open({{.step = -1}, {.start = 2, .drop = true}}));
  EXPECT_EQ(reader.shape(), Shape{4});
  std::array<std::byte, 8> bytes{};
  EXPECT_TRUE(Fails(reader.Fill(3, bytes), "count is 2"));
  EXPECT_TRUE(Fails(reader.Fill(UINT64_MAX, bytes), "first is"));
  EXPECT_TRUE(Fails(reader.Fill(0, std::span(bytes).first(3)), "whole elements"));
}

TEST(ReaderTest, ARowOfSquareBlocksCostsAllThatItCrosses) {
  const auto work = [](std::string_view recipe, const Window& window) {
    return Must(Must(Generator::Create(Must(ParseRecipe(recipe)))).Open(window)).cost().work;
  };
  for (const char* width : {"100000", "8000000"}) {
    const std::string source = std::string("float32[2048,") + width + "] normal";
    EXPECT_GE(work(source + " | dequantize(fp8,group=2048)", {{.count = 1}}), work(source, {}));
  }
  const std::string source = "float32[128,2000000] dirichlet(1)";
  EXPECT_GE(work(source + " | dequantize(fp8)", {{.count = 1}, {.count = 1}}), work(source, {}));
  EXPECT_LT(work("float32[16384,16384] normal | dequantize(fp8)", {}),
            4 * work("float32[16384,16384] normal", {}));
}

TEST(ReaderTest, CostCountsParameterTensorsAndSaturates) {
  const Reader small = Must(Must(Create("i32[9] categorical([1,2,3])")).Open());
  const Reader larger = Must(Must(Create("i32[9] categorical([1,2,3,4,5])")).Open());
  EXPECT_EQ(larger.cost().memory_bytes - small.cost().memory_bytes, 2 * (8 + 16));
  EXPECT_EQ(Must(Must(Create("e4m3[9e18] gamma(1)")).Open()).cost().work, UINT64_MAX);
}

TEST(ChunksTest, CancellationOrAnErrorStopsAnEndlessRead) {
  const Reader reader = Must(Must(Create("f32[1e18] normal")).Open());
  Cancellation cancellation;
  const auto cancel = [&](uint64_t, std::span<const std::byte>) {
    cancellation.Cancel();
    return absl::OkStatus();
  };
  const auto fail = [](uint64_t, std::span<const std::byte>) { return Invalid("enough"); };
  for (const int threads : {1, 4}) {
    const ReadOptions options{.threads = threads, .cancellation = &cancellation};
    EXPECT_TRUE(Fails(VisitChunks(reader, {}, fail, {.threads = threads}), "enough"));
    EXPECT_TRUE(absl::IsCancelled(VisitChunks(reader, {}, cancel, options)));
    EXPECT_TRUE(absl::IsCancelled(Generate("f32[1e6]", {}, options).status()));
  }
}

TEST(TensorTest, ViewsAndSizesAreChecked) {
  const Tensor tensor = Make("i16[3] constant(-2)");
  EXPECT_EQ(Must(tensor.View<int16_t>())[2], -2);
  EXPECT_TRUE(Fails(tensor.View<uint16_t>(), "int16, but it was viewed as uint16"));
  EXPECT_EQ(Values<std::complex<float>>("c64[2] constant(1)")[1], std::complex<float>(1, 0));
  EXPECT_TRUE(Fails(Generate("f32[1e17]"), "do not fit", absl::StatusCode::kResourceExhausted));
}

TEST(GeneratorTest, BlamesWhatTheUserGave) {
  using Cases = std::initializer_list<std::pair<const char*, const char*>>;
  for (const auto& [recipe, blame] :
       Cases{{"f32[4] truncated_normal(0.1,0)", "stddev is 0, but no float32 lies within"},
             {"bf16[4] truncated_normal(0.1,1e-6)", "stddev is 1e-06, but no bfloat16"},
             {"f32[4] truncated_normal(0,3e38)", "stddev is 3e+38, but the default low"},
             {"f16[4] truncated_normal(1e6,1)", "mean is 1000000, but float16 reaches only"},
             {"f32[4] truncated_normal(low=5)", "(left out, high is mean + 2*stddev)"},
             {"f32[4] categorical([1,2])", "categorical makes only an integer dtype"}}) {
    EXPECT_TRUE(Fails(Create(recipe), blame)) << recipe;
  }
}

TEST(GeneratorTest, TakesSynonymsInASpecBuiltByHand) {
  const Spec spec{.distribution = Distribution{"normal", {{"std", 2}, {"loc", 1}}}};
  EXPECT_EQ(Must(Generator::Create(spec)).recipe(), Must(Create("f32[] normal(1,2)")).recipe());
  EXPECT_TRUE(Fails(Generator::Create({.distribution = Distribution{"gamma", {{"rate", 2}}}}),
                    "give scale=0.5"));
}

TEST(ElementTest, PrintsTheFewestDigits) {
  using Cases = std::initializer_list<std::pair<const char*, const char*>>;
  for (const auto& [recipe, printed] : Cases{{"bf16[] constant(0.1)", "0.1"},
                                             {"f16[] constant(1e9)", "65504"},
                                             {"c64[] constant(-0.1)", "-0.1+0j"},
                                             {"i8[] constant(-128)", "-128"},
                                             {"bool[] constant(true)", "True"}}) {
    const Tensor tensor = Make(recipe);
    EXPECT_EQ(FormatElement(tensor.dtype(), tensor.bytes().data()), printed);
  }
}

}  // namespace
}  // namespace tensorwell::test

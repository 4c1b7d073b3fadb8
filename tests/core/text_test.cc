// Numbers, dtypes, shapes, recipes and slices, as people type them.

#include "tensorwell/core/recipe.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/window.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell::test {
namespace {

using Cases = std::initializer_list<std::pair<const char*, const char*>>;

TEST(NumberTest, WholeNumbersAreExactHoweverSpelt) {
  for (const auto& [text, printed] : Cases{{"010", "10"},
                                           {"+3e9", "3000000000"},
                                           {" 1_000 ", "1000"},
                                           {"0XfF", "255"},
                                           {"-0x10", "-16"},
                                           {"9007199254740993", "9007199254740993"},
                                           {"9.007199254740993E15", "9007199254740993"},
                                           {"90071992547409930e-1", "9007199254740993"},
                                           {"18446744073709551616", "18446744073709551616"},
                                           {"1e30", "1e+30"},
                                           {".5", "0.5"},
                                           {"-0.0", "-0"},
                                           {"5e-324", "5e-324"},
                                           {"-Infinity", "-inf"}}) {
    EXPECT_EQ(Must(ParseNumber("x", text)).ToString(), printed);
  }
  for (const char* text :
       {"", "-", "1,5", "1 2", "0x", "0x1p3", "1e", "--1", "+-1", "_1", "1e999"}) {
    EXPECT_TRUE(Fails(ParseNumber("mean", text), "mean is")) << text;
  }
  for (const char* text :
       {"-1", "18446744073709551616", "1.5", "1.00000000000000000001", "1e-400"}) {
    EXPECT_TRUE(Fails(ParseUint64("seed", text), "seed is")) << text;
  }
}

TEST(NumberTest, IntegersRoundToTheNearestEvenDouble) {
  EXPECT_EQ(Number((int64_t{1} << 53) + 1).ToDouble(), 0x1p53);
  EXPECT_EQ(Number(-(int64_t{1} << 53) - 3).ToDouble(), -0x1p53 - 4);
  EXPECT_EQ(Number(UINT64_MAX).ToDouble(), 0x1p64);
  EXPECT_EQ(Number(-3e9), Number(int64_t{-3'000'000'000}));
}

TEST(NumberTest, ByteCountsTakeUnits) {
  for (const auto& [text, bytes] :
       Cases{{"0x1b", "27"}, {"64KiB", "65536"}, {"64k", "65536"}, {"1.5 GB", "1500000000"}}) {
    EXPECT_EQ(std::to_string(Must(ParseByteCount("size", text))), bytes);
  }
  for (const char* text : {"", "MiB", "-1KiB", "0.5", "3 bits", "16EiB"}) {
    EXPECT_TRUE(Fails(ParseByteCount("size", text), "size is")) << text;
  }
  EXPECT_EQ(FormatByteCount(1023), "1023 B");
  EXPECT_EQ(FormatByteCount(3 << 19), "1.5 MiB");
  EXPECT_EQ(FormatByteCount(UINT64_MAX), "16 EiB");
}

TEST(ShapeTest, ReadsEverySpelling) {
  for (const char* text : {"2,3", "2x3", "2 X 3", "[2, 3]", "(2,3)", " ( 2, 3, ) "}) {
    EXPECT_EQ(Must(ParseShape(text)), (Shape{2, 3})) << text;
  }
  EXPECT_EQ(Must(ParseShape("0x3")), (Shape{0, 3}));
  EXPECT_EQ(Must(ParseShape("1e6")), Shape{1'000'000});
  EXPECT_EQ(Must(ParseShape("()")), Shape{});
  for (const char* text : {"", ",", "2,,3", "2x", "[2,3", "2 3", "2.5", "9223372036854775808"}) {
    EXPECT_TRUE(Fails(ParseShape(text), "shape")) << text;
  }
}

TEST(DTypeTest, NamesRoundTrip) {
  for (const DType dtype : NamedDTypes()) EXPECT_EQ(Must(ParseDType(dtype.name())), dtype);
}

TEST(DTypeTest, ReadsOtherLibrariesSpellings) {
  for (const auto& [text, name] : Cases{{" BF16 ", "bfloat16"},
                                        {"s16", "S16"},
                                        {"S4096", "S4096"},
                                        {"i8", "int8"},
                                        {"u8", "uint8"},
                                        {"f16", "float16"},
                                        {"<i8", "int64"},
                                        {"<u8", "uint64"},
                                        {"<f4", "float32"},
                                        {"=f8", "float64"},
                                        {"|b1", "bool"},
                                        {">u1", "uint8"},
                                        {"|S5", "S5"},
                                        {"<c16", "complex128"},
                                        {"np.float32", "float32"},
                                        {"np.bool_", "bool"},
                                        {"np.byte", "int8"},
                                        {"numpy.intc", "int32"},
                                        {"np.int_", "int64"},
                                        {"torch.bfloat16", "bfloat16"},
                                        {"torch.float", "float32"},
                                        {"torch.int", "int32"},
                                        {"torch.long", "int64"},
                                        {"torch.cfloat", "complex64"},
                                        {"jnp.int8", "int8"},
                                        {"jax.numpy.float8_e5m2", "float8_e5m2"},
                                        {"tf.half", "float16"},
                                        {"ml_dtypes.bfloat16", "bfloat16"}}) {
    EXPECT_EQ(Must(ParseDType(text)).name(), name) << text;
  }
}

TEST(DTypeTest, RefusesTheRestWithTheChoices) {
  for (const auto& [text, advice] :
       Cases{{"float", "ambiguous; use one of float16, float32, float64"},
             {"int", "ambiguous; use one of int8, int16, int32, int64"},
             {"complex", "ambiguous; use one of complex64, complex128"},
             {"fp8", "ambiguous; use one of float8_e4m3fn, float8_e5m2"},
             {"i4", "compilers bits; write int32 or <i4"},
             {"f8", "float64, float8_e4m3fn, float8_e5m2"},
             {">f4", "big-endian, but tensors are little-endian; use float32"}}) {
    EXPECT_TRUE(Fails(ParseDType(text), advice)) << text;
  }
  for (const char* text : {"", "S", "S0", "S4097", "S-1", "float33", "<", "<f16", "|V2", "<U3", ".",
                           "np.", "np.float128", "os.float32", "jnp.float_"}) {
    EXPECT_TRUE(Fails(ParseDType(text), "use one of bool, int8")) << text;
  }
}

TEST(RecipeTest, ReadsOrdinarySpellings) {
  for (const auto& [text, printed] : Cases{
           {" F32 (2x3)\tNormal ( 0 , StdDev = .02, )  Seed = 0x2a\r\n",
            "float32[2,3] normal(0,0.02) seed=42"},
           {"f32[] seed=1 truncated-normal(high=inf)",
            "float32[] truncated_normal(high=inf) seed=1"},
           {"f32[2] gamma([[1, 2,], [3, 4]])", "float32[2] gamma([[1,2],[3,4]]) seed=0"},
           {"i8[2] permutation(True)", "int8[2] permutation(inverse=true) seed=0"},
           {"f32[2] name=a.b/c[0] offset=3", R"(float32[2] seed=0 name="a.b/c[0]" offset=3)"},
           {R"(f32[2] name="a \"b\"\n\u00e9")",
            "float32[2] seed=0 name=\"a \\\"b\\\"\\n\xc3\xa9\""},
           {"f32[2]\u00A0name=\"\u00A0\"", "float32[2] seed=0 name=\"\u00A0\""},
           {"f32[2] engine=Threefry stream=7", "float32[2] seed=0 stream=7 engine=threefry2x32"},
           {"f32[2] engine=ARS4x32", "float32[2] seed=0 stream=0 engine=ars7"},
           {"f32[2] engine=ars7 name=a", "float32[2] seed=0 name=a engine=ars7"},
       }) {
    const Spec spec = Must(ParseRecipe(text));
    EXPECT_EQ(FormatRecipe(spec), printed + std::string(" version=1"));
    EXPECT_TRUE(Must(ParseRecipe(FormatRecipe(spec))) == spec) << text;
  }
}

TEST(RecipeTest, RefusesMistakesByName) {
  for (const auto& [text, message] : Cases{
           {"", "DTYPE[SHAPE]"},
           {"f32 normal", "DTYPE[SHAPE]"},
           {"f32[2", "shape"},
           {"f32[2] gauss", "use one of bits, uniform"},
           {"f32[2] normal(0,1", "needs , or )"},
           {"f32[2] normal(", "not closed"},
           {"f32[2] normal(0,1,2)", "one too many; it is normal(mean=0, stddev=1)"},
           {"f32[2] normal(variance=1)", "no parameter \"variance\""},
           {"f32[2] normal(stddev=1,0)", "follows a named one"},
           {"f32[2] normal(0,mean=1)", "mean is given twice"},
           {"f32[2] normal([[1],2])", "rectangle"},
           {"f32[2] normal([1,[2]])", "rectangle"},
           {"f32[2] normal([[1],[2,3]])", "rectangle"},
           {"f32[2] normal([1,x])", "value 1 of mean"},
           {"f32[2] normal(@/etc/passwd)", "no file is read here"},
           {"f32[2] normal 42", "KEY=VALUE"},
           {"f32[2] sed=1", "\"sed\" is unknown"},
           {"f32[2] seed=1 seed=2", "seed is given twice"},
           {"f32[2] seed=-1", "seed is \"-1\""},
           {"f32[2] =", "unknown"},
           {"f32[2] name= seed=1", "double quotes"},
           {"f32[2] name=\"x", "JSON string"},
           {"f32[2] version=0", "version is"},
       }) {
    EXPECT_TRUE(Fails(ParseRecipe(text), message)) << text;
  }
  EXPECT_TRUE(Fails(ParseDistribution("normal(" + std::string(100'000, '[')), "deep"));
}

TEST(RecipeTest, TakesSynonymsAndPrintsOurs) {
  for (const auto& [text, printed] :
       Cases{{"normal(std=2)", "normal(stddev=2)"},
             {"normal(loc=1,scale=2)", "normal(1,2)"},
             {"uniform(from=1,to=2)", "uniform(1,2)"},
             {"uniform(a=1,b=2)", "uniform(1,2)"},
             {"truncated_normal(mean=0,std=0.02,a=-2,b=2)", "truncated_normal(0,0.02,-2,2)"},
             {"poisson(lam=3)", "poisson(3)"},
             {"exponential(lambd=3)", "exponential(3)"},
             {"gamma(concentration=2,scale=3)", "gamma(2,3)"},
             {"beta(a=2,b=3)", "beta(2,3)"},
             {"beta(concentration1=2,concentration0=3)", "beta(2,3)"},
             {"bernoulli(probs=0.1)", "bernoulli(0.1)"},
             {"categorical(p=[1,2])", "categorical([1,2])"},
             {"choice(a=[4,5],p=[1,2])", "choice([4,5],[1,2])"},
             {"constant(fill_value=7)", "constant(7)"}}) {
    EXPECT_EQ(FormatDistribution(Must(ParseDistribution(text))), printed);
  }
  for (const auto& [text, advice] : Cases{{"gamma(2, rate = 0.5)", "1/rate; give scale=2"},
                                          {"gamma(2,rate=[1,2])", "1/rate; give that"},
                                          {"gamma(2,rate=0)", "1/rate; give that"},
                                          {"normal(std=1,scale=1)", "stddev is given twice"},
                                          {"normal(=1)", "has no parameter"},
                                          {"truncated_normal(a=-1,b=1,loc=5)", "no parameter"}}) {
    EXPECT_TRUE(Fails(ParseDistribution(text), advice)) << text;
  }
}

TEST(RecipeTest, WarnsOfABareNameThatCaughtItsSurroundings) {
  for (const std::string name : {"a,", "a;", "\u201Ca\u201D", "\u2018a\u2019", "`a`", "a\u200B"}) {
    const SpecFields bare = Must(ParseRecipeFields("f32[] name=" + name + " seed=1"));
    EXPECT_EQ(bare.name, name);
    EXPECT_EQ(bare.warnings.size(), 1) << name;
    EXPECT_TRUE(Must(ParseRecipeFields(FormatRecipe(bare.Over({})))).warnings.empty()) << name;
  }
  EXPECT_TRUE(Must(ParseRecipeFields("f32[] name=h[0,1].w")).warnings.empty());
}

TEST(RecipeTest, FilesAndElidedTensors) {
  const auto loader = [](const std::string& path) -> absl::StatusOr<ParameterTensor> {
    if (path != "a b=c.npy") return absl::NotFoundError(path);
    return ParameterTensor({1.0, 2.0, 3.0});
  };
  const Spec spec = Must(ParseRecipe("f32[3] normal(@a b=c.npy, @\"a b=c.npy\")", loader));
  EXPECT_EQ(FormatDistribution(*spec.distribution), "normal([1,2,3],[1,2,3])");
  const std::string elided = FormatRecipe(spec, 2);
  EXPECT_NE(elided.find("sha256:"), std::string::npos);
  EXPECT_TRUE(Must(ParseRecipe(elided)) == spec);
  EXPECT_TRUE(
      Fails(ParseDistribution("normal(@x)", loader), "mean: x", absl::StatusCode::kNotFound));
}

TEST(RecipeTest, FieldsOverrideABase) {
  SpecFields fields;
  Must(fields.Set("stream", "5"));
  Must(fields.Set("shape", "9"));
  EXPECT_EQ(FormatRecipe(fields.Over(Must(ParseRecipe("i8[2] bits seed=3 name=x")))),
            "int8[9] bits seed=3 stream=5 version=1");
}

TEST(SliceTest, FollowsNumPy) {
  const Shape shape = {10, 4};
  for (const auto& [text, printed] : Cases{{"", "0:10,0:4"},
                                           {"-2:,1:100", "8:10,1:4"},
                                           {"[ ::3, -1 ]", "0:10:3,3"},
                                           {"::-4", "9:0:-4,0:4"},
                                           {"...,::-1", "0:10,3::-1"},
                                           {"5:2,None", "0:0,None,0:4"},
                                           {"-100:100:9223372036854775807", "0:1,0:4"},
                                           {"::-9223372036854775808", "9:10,0:4"}}) {
    EXPECT_EQ(FormatSlice(Must(ParseSlice(text, shape))), printed) << text;
  }
  for (const auto& [text, message] : Cases{{"10", "use -10 to 9"},
                                           {"0,-5", "axis 1"},
                                           {"0,0,0", "3 indices"},
                                           {"...,...", "more than one"},
                                           {"::0", "step is 0"},
                                           {"1:2:3:4", "two colons"},
                                           {"a:", "\"a\""}}) {
    EXPECT_TRUE(Fails(ParseSlice(text, shape), message)) << text;
  }
}

TEST(QuoteTest, KeepsTextOnOneShortLine) {
  EXPECT_EQ(Quote("a\n\"\x1b[0m\xc3\xa9"), "\"a\\n\\\"\\x1b[0m\xc3\xa9\"");
  EXPECT_EQ(Quote("\xff"), "\"\\xff\"");
  EXPECT_LT(Quote(std::string(100'000, 'x')).size(), 300);
}

}  // namespace
}  // namespace tensorwell::test

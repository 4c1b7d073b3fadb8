#include "tensorwell/core/plans/plan.h"

#include <string>
#include <vector>

#include "tensorwell/tests/support/testing.h"

namespace tensorwell {
namespace {

using test::Fails;
using test::Must;

absl::StatusOr<Plan> Parse(const std::string& tensors, const std::string& settings = "") {
  return Plan::Parse("{" + settings + R"("tensors": {)" + tensors + "}}");
}

Spec SpecOf(const std::string& recipe) {
  return Must(Parse(R"("x": ")" + recipe + '"', R"("seed": 42,)")).tensors()[0].generator.spec();
}

TEST(PlanTest, DefaultsCutTheFirstAxisInto256MiB) {
  const Plan plan = Must(Parse(R"json("labels": "int64[1000000] uniform(0,1000)",
                                      "images": "uint8[1000000,224,224,3]")json"));
  EXPECT_EQ(plan.byte_size(), 150'536'000'000);
  ASSERT_EQ(plan.shard_count(), 562);
  EXPECT_EQ(plan.shard(0).row_count, 1783);
  EXPECT_EQ(plan.shard(560).path, "images/00560.npy");
  EXPECT_EQ(plan.shard(560).row_count, 1520);
  EXPECT_EQ(plan.shard(561).path, "labels/00000.npy");
}

TEST(PlanTest, NamesSortInOrderAtAnyCount) {
  const auto first_path = [](const std::string& rows) {
    return Must(Parse(R"("x": "u8[)" + rows + R"(,2]")", R"("shard_bytes": 1,)")).shard(0).path;
  };
  EXPECT_EQ(first_path("100000"), "x/00000.npy");
  EXPECT_EQ(first_path("100001"), "x/000000.npy");
  EXPECT_EQ(first_path("1000000000000000"), "x/000000000000000.npy");
}

TEST(PlanTest, TheNamePicksTheStreamUnlessTheRecipeSaysOtherwise) {
  EXPECT_EQ(SpecOf("f32[4]").stream, StreamForName("x"));
  EXPECT_EQ(SpecOf("f32[4]").seed, 42);
  EXPECT_EQ(SpecOf("f32[4] seed=0 offset=9").stream, StreamForName("x"));
  EXPECT_EQ(SpecOf("f32[4] seed=0").seed, 0);
  EXPECT_EQ(SpecOf("f32[4] name=y").stream, StreamForName("y"));
  EXPECT_EQ(SpecOf("f32[4] stream=0").stream, 0);
  EXPECT_EQ(SpecOf("f32[4] engine=philox4x32").stream, 0);
  EXPECT_EQ(SpecOf("f32[4] engine=threefry2x32").stream, 0);
  EXPECT_EQ(SpecOf("f32[4] uniform profile=torch").stream, 0);
  EXPECT_EQ(SpecOf("f32[4] engine=ars7").stream, StreamForName("x"));
  EXPECT_EQ(SpecOf("f32[4] engine=ARS4x32 stream=0").stream, 0);
}

TEST(PlanTest, BothTextsKeepTheStreamsOfArsTensors) {
  const Plan plan = Must(Parse(R"json("a": "f32[4] engine=ars7", "b": "f32[4] engine=ars7 stream=0",
      "c": "f32[4] engine=ars7 name=other", "d": "f32[4] $a | add($b) | add({f32[4] engine=ars7})")json"));
  for (const std::string& text : {plan.ToJson(), plan.ToTypedJson()}) {
    EXPECT_EQ(Must(Plan::Parse(text)).DifferenceFrom(plan), "") << text;
  }
  EXPECT_EQ(plan.Warnings(), std::vector<std::string>());
}

TEST(PlanTest, TheStoredFormResolvesToItself) {
  const Plan plan = Must(Parse(
      R"json("a \"é\"": "f32[4,2] normal([1,2])", "b": "u8[3] stream=0", "c": "i8[] seed=0")json",
      R"("seed": 18446744073709551615, "format": " SafeTensors ", "shard_bytes": "1 KiB",)"));
  const Plan again = Must(Plan::Parse(plan.ToJson()));
  EXPECT_EQ(again.ToJson(), plan.ToJson());
  EXPECT_NE(plan.ToJson().find(R"("seed": "18446744073709551615")"), std::string::npos);
  for (size_t i = 0; i < 3; ++i) {
    EXPECT_EQ(again.tensors()[i].generator.spec(), plan.tensors()[i].generator.spec());
  }
}

TEST(PlanTest, ReadsPlansAsPeopleTypeThem) {
  const std::string plain =
      R"({"seed": "9007199254740993", "tensors": {"a#,}": "u8[4] name=//a/*"}})";
  std::string utf16_le = "\xFF\xFE";
  std::string utf16_be = "\xFE\xFF";
  for (const char c : plain) {
    utf16_le += {c, '\0'};
    utf16_be += {'\0', c};
  }
  const std::string tensors = R"("tensors": {"a#,}": "u8[4] name=//a/*")";
  for (const std::string& text :
       {"\xEF\xBB\xBF" + plain + "\r\n", utf16_le, utf16_be, "\xEF\xBB\xBF# \"note\r" + plain,
        "// it's \"a\r\n{\"seed\": 9007199254740993, /* \" */\r\n" + tensors + "}} // end",
        "{\"seed\": 9007199254740993.0, " + tensors + ", # last\n},}",
        "{\"seed\": 9.007199254740993e15, " + tensors + "}}",
        "{" + tensors + "}, \"seed\": \"0x20000000000001\", \"shard_bytes\": \"256MiB\"}"}) {
    SCOPED_TRACE(text);
    EXPECT_EQ(Must(Plan::Parse(text)).ToJson(), Must(Plan::Parse(plain)).ToJson());
  }
}

TEST(PlanTest, RefusesMistakesByName) {
  const std::string x = R"("x": "u8[4]")";
  EXPECT_TRUE(Fails(Parse(x, R"("sead": 1,)"), "sead"));
  EXPECT_TRUE(Fails(Parse(x, R"("seed": 1, "seed": 1,)"), "\"seed\" is repeated"));
  EXPECT_TRUE(Fails(Parse(x + "," + x), "\"x\" is repeated"));
  for (const std::string seed : {"-1", "1.5", "18446744073709551616", "null", "[1]", "\"\""}) {
    EXPECT_TRUE(Fails(Parse(x, "\"seed\": " + seed + ","), "seed")) << seed;
  }
  EXPECT_TRUE(Fails(Parse(x, R"("shard_bytes": 0,)"), "shard_bytes"));
  EXPECT_TRUE(Fails(Parse(x, R"("format": "bin",)"), "format"));
  EXPECT_TRUE(Fails(Parse(R"("x": "bf16[4]")", R"("format": "npy",)"), "safetensors"));
  EXPECT_TRUE(Fails(Parse(R"("x": "u8[4] nromal")"), "tensor \"x\""));
  EXPECT_TRUE(Fails(Parse(R"("x": "")"), "tensor \"x\""));
  EXPECT_TRUE(Fails(Parse(R"("x": {"recipe": "u8[4]"})"), "give a recipe"));
  EXPECT_TRUE(
      Fails(Parse(R"("x": "u8[5000000000000000000]", "y": "u8[5000000000000000000]")"), "2^63"));
  EXPECT_TRUE(Fails(Parse(""), "tensors is empty"));
  EXPECT_TRUE(Fails(Plan::Parse("{}"), "tensors is missing"));
  EXPECT_TRUE(Fails(Plan::Parse("# to do\n"), "it is empty"));
  EXPECT_TRUE(Fails(Plan::Parse("[]"), "a list"));
  EXPECT_TRUE(Fails(Plan::Parse("{\n\n\"seed\" 1}"), "line 3"));
  EXPECT_TRUE(Fails(Plan::Parse("{,}"), "JSON"));
  EXPECT_TRUE(Fails(Plan::Parse(std::string(100, '[')), "nests"));
  EXPECT_TRUE(Fails(Plan::Parse(std::string("\xFF\xFE\x00\xD8\x20\x00", 6)), "UTF-16"));
  EXPECT_TRUE(Fails(Parse(x, R"("new_key": 1, "format_version": 4,)"), "upgrade",
                    absl::StatusCode::kUnimplemented));
}

TEST(PlanTest, ANameCannotLeadOutsideTheFolder) {
  for (const std::string& name : std::vector<std::string>{
           "", ".", "..", "../x", "/tmp/x", "a/b", R"(..\\x)", R"(..\u0000x)", R"(\u002e\u002e)",
           R"(a\nb)", "Tensorwell-Plan.json", std::string(256, 'n')}) {
    const std::string tensors = '"' + name + R"(": "u8[4]")";
    EXPECT_TRUE(Fails(Parse(tensors, R"("format": "npy",)"), "its name")) << name;
    if (name.empty()) continue;
    const Plan plan = Must(Parse(tensors));
    EXPECT_TRUE(Fails(plan.CheckDataset(), "its name") && plan.shard_count() == 0) << name;
    EXPECT_EQ(Must(Parse(tensors, R"("format": "checkpoint",)")).shard(0).path,
              "model.safetensors");
  }
}

TEST(PlanTest, WarnsOfTensorsThatDrawTheSameWords) {
  const struct {
    std::string a, b;
    size_t warnings;
  } kCases[] = {
      {"f32[8]", "f32[8]", 0},
      {"f32[8]", "u8[2] name=a", 1},
      {"f32[8]", "f32[8] name=a", 0},  // Tied.
      {"f32[8] profile=curand", "f32[8] profile=curand", 1},
      {"f32[8] stream=1", "i32[8] stream=1", 1},
      {"f32[8] stream=1", "f32[8] stream=1 seed=1", 0},
      {"f32[8] stream=1", "f32[8] stream=1 offset=1", 1},
      {"f32[8] stream=1", "f32[8] stream=1 offset=2", 0},
      {"f32[8] stream=1 offset=0xffffffffffffffff", "f32[8] stream=2", 1},
      {"f32[8] stream=0xffffffffffffffff offset=0xffffffffffffffff", "f32[8] stream=0", 1},
      {"f32[8] engine=threefry2x32", "f32[8] engine=threefry2x32", 1},
      {"f32[8] engine=threefry2x32", "f32[8] stream=0", 0},
      {"f32[8] engine=ars7 stream=1", "f32[8] engine=ars7 stream=1 offset=1", 1},
      {"f32[8] engine=ars7 stream=1", "f32[8] stream=1", 0},
      {"f32[8] stream=1", "f32[8] constant(1) stream=1", 0},
      {"f32[8] stream=1", "f32[0] stream=1", 0},
      {"f32[8] uniform profile=torch", "f32[8] normal profile=torch", 1},
      {"f32[8] uniform profile=torch", "f32[8] uniform profile=torch seed=1", 0},
  };
  for (const auto& c : kCases) {
    const Plan plan = Must(Parse(R"("a": ")" + c.a + R"(", "b": ")" + c.b + '"'));
    EXPECT_EQ(plan.Warnings().size(), c.warnings) << c.a << " and " << c.b;
  }
}

TEST(PlanTest, WarnsOfTensorsThatDisagreeOnNamedLengths) {
  const std::string ids = "i64[8,512] uniform(1,9) | pad(lengths=text)";
  const struct {
    std::string a, b, cause;
  } kCases[] = {
      {ids, "i32[8] lengths(text,512)", ""},
      {ids, "bool[8,1,512] constant(1) | pad(lengths=text,fill=0)", ""},
      {ids, "c64[8,512] | pad(lengths=text)", ""},
      {ids, "int4_x2[8,256] | pad(lengths=text)", ""},
      {ids, "i32[8] lengths(other,512,min=4)", ""},
      {ids, "i32[0] lengths(text,9)", ""},
      {ids, "i32[8] lengths(text,512,min=4)", "min is 1 and 4"},
      {ids, "f32[8,512] | pad(lengths=text,min=0)", "min is 1 and 0"},
      {ids, "f32[8,512] | pad(lengths=text,min=2) | pad(lengths=other)", "min is 1 and 2"},
      {ids, "i32[8] lengths(text,500)", "the longest length is 512 and 500"},
      {ids, "f32[8,128] | pad(lengths=text)", "the longest length is 512 and 128"},
      {ids, "f32[8,4,512] | pad(lengths=text)", "the number of rows is 8 and 32"},
      {ids, "i32[8] lengths(text,512) seed=7", "the seed is 0 and 7"},
      {"i32[8] lengths(text,9)", "i32[8] lengths(text,8)", "the longest length is 9 and 8"},
      {"f32[8,512] | pad", "f32[8,128] | pad", "the longest length is 512 and 128"},
      {"f32[8,512] | pad", "f32[8,128] | pad seed=1", ""},
  };
  for (const auto& c : kCases) {
    SCOPED_TRACE(c.a + " and " + c.b);
    const std::vector<std::string> warnings =
        Must(Plan::Create({{"a", c.a}, {"b", c.b}})).Warnings();
    ASSERT_EQ(warnings.size(), c.cause.empty() ? 0 : 1);
    for (const std::string& warning : warnings) {
      EXPECT_NE(warning.find(c.cause), std::string::npos) << warning;
    }
  }
}

TEST(PlanTest, NamesTheFirstDifferenceButIgnoresSpelling) {
  const Plan plan = Must(Parse(R"("a": "f32[4] normal", "c": "u8[2]")"));
  const auto difference = [&plan](const std::string& tensors) {
    return plan.DifferenceFrom(Must(Parse(tensors)));
  };
  EXPECT_EQ(difference(R"json("c": "uint8[2]", "a": "float32[4] Normal(0,1)")json"), "");
  EXPECT_EQ(difference(R"("a": "f32[4] normal")"), "tensor \"c\" is left out");
  EXPECT_EQ(difference(R"("a": "f32[4] normal", "b": "u8[2]", "c": "u8[2]")"),
            "tensor \"b\" is added");
  EXPECT_TRUE(difference(R"("a": "f32[5] normal")").starts_with("tensor \"a\" is \"float32[5]"));
}

TEST(PlanTest, ManyWarningsAreCounted) {
  std::vector<PlanEntry> entries;
  entries.reserve(1000);
  for (int i = 0; i < 1000; ++i) entries.push_back({std::to_string(i), Spec{.shape = {4}}});
  const std::vector<std::string> warnings = Must(Plan::Create(entries)).Warnings();
  ASSERT_EQ(warnings.size(), 6);
  EXPECT_EQ(warnings.back(), "there are 994 more like those");
}

TEST(PlanTest, IsBuiltFromRecipesThatInheritAndSpecsThatDoNot) {
  const Spec spec{.shape = {4}, .seed = 7};
  const Generator generator = Must(Generator::Create(spec));
  const Plan plan =
      Must(Plan::Create({{"z", "u8[2]"}, {"a:0", spec}, {"m", generator}}, {.seed = 42}));
  EXPECT_EQ(plan.generators()[0].generator.spec(),
            Must(Parse(R"("z": "u8[2] seed=42")")).tensors()[0].generator.spec());
  EXPECT_EQ(plan.generators()[1].generator.spec(), generator.spec());
  EXPECT_EQ(plan.ToTypedJson(), R"json({
  "seed": "42",
  "tensors": {
    "z": "uint8[2] uniform(0,255)",
    "a:0": "float32[4] uniform(-0.5,0.5) seed=7 stream=0",
    "m": "float32[4] uniform(-0.5,0.5) seed=7 stream=0"
  }
}
)json");
  EXPECT_TRUE(Fails(Plan::Create({{"x", spec}, {"x", spec}}), "repeated"));
  EXPECT_TRUE(Fails(Plan::Create({{"\xFF", spec}}), "UTF-8"));
  EXPECT_TRUE(Fails(Plan::Create({{"__metadata__", spec}}, {.format = DatasetFormat::kCheckpoint}),
                    "its name"));
}

TEST(PlanTest, TakesTheLowestFormatVersionThatExpressesIt) {
  const auto version = [](const std::string& settings) {
    return Must(Parse(R"("x": "u8[4]")", settings)).format_version();
  };
  EXPECT_EQ(version(""), 1);
  EXPECT_EQ(version(R"("format_version": 2,)"), 2);
  EXPECT_EQ(version(R"("format": "safetensors",)"), 2);
  EXPECT_EQ(version(R"("format": "safetensors", "format_version": 1,)"), 1);
  EXPECT_EQ(version(R"("format": "checkpoint",)"), 2);
  EXPECT_TRUE(Fails(Parse(R"("x": "u8[4]")", R"("format": "checkpoint", "format_version": 1,)"),
                    "needs format_version 2"));
}

}  // namespace
}  // namespace tensorwell

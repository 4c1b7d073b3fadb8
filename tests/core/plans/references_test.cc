#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "tensorwell/core/plans/plan.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/tensor.h"
#include "tensorwell/core/testing/convert.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell {
namespace {

using test::Fails;
using test::Must;

std::vector<int64_t> IntegersOf(const Plan& plan, const std::string& name) {
  const Spec& spec =
      std::ranges::find(plan.tensors(), name, &PlannedTensor::name)->generator.spec();
  return Must(ToInt64s(Must(Generate(spec))));
}

// t0 has `first`, and each later tensor has `recipe` with the name of the one before for %1$s.
std::vector<PlanEntry> Chain(int count, const absl::FormatSpec<std::string>& recipe,
                             const std::string& first = "int32[1] constant(5)") {
  std::vector<PlanEntry> entries = {{"t0", first}};
  for (int i = 1; i < count; ++i) {
    entries.push_back(
        {absl::StrFormat("t%d", i), absl::StrFormat(recipe, absl::StrFormat("t%d", i - 1))});
  }
  return entries;
}

std::vector<PlanEntry> Reversed(std::vector<PlanEntry> entries) {
  std::ranges::reverse(entries);
  return entries;
}

TEST(ReferencesTest, NameAnyKindOfEntryInAnyOrder) {
  const std::vector<PlanEntry> entries = {
      {"all", R"(int32[5] concat($text[1:], $"a spec"[::2], $generator) name=$all)"},
      {"text", "int32[3] iota"},
      {"a spec", Must(ParseRecipe("int8[4] iota | add(10)"))},
      {"generator", Must(Generator::Create(Must(ParseRecipe("int64[1] constant(7)"))))}};
  const Plan plan = Must(Plan::Create(entries));
  EXPECT_EQ(IntegersOf(plan, "all"), (std::vector<int64_t>{1, 2, 10, 12, 7}));
  EXPECT_EQ(Must(Plan::Create(Reversed(entries))).ToJson(), plan.ToJson());
  EXPECT_EQ(Must(Plan::Parse(plan.ToTypedJson())).ToJson(), plan.ToJson());
  EXPECT_EQ(Must(ParseRecipe(plan.tensors()[1].stored_recipe)).name, "$all");
  EXPECT_EQ(plan.format_version(), 1);
}

TEST(ReferencesTest, MistakesAreRefusedByName) {
  EXPECT_TRUE(Fails(Plan::Create({{"x", "u8[2] $a"}, {"a", "u8[2] {u8[2] $b}"}, {"b", "u8[2] $a"}}),
                    R"(cycle, in which each uses the next: "a" -> "b" -> "a")"));
  EXPECT_TRUE(Fails(Plan::Create({{"x", "u8[2] $x"}}), R"("x" -> "x")"));
  EXPECT_TRUE(Fails(Plan::Create({{"x", "u8[2] $z"}, {"y", "u8[2]"}}),
                    R"(tensor "x": tensor "z" is unknown; the plan's tensors are "x", "y")"));
  for (const char* recipe : {"f32[2] normal(0,-1)", "f33[2]"}) {
    const absl::Status status = Plan::Create({{"x", "f32[2] $y"}, {"y", recipe}}).status();
    EXPECT_TRUE(std::string(status.message()).starts_with(R"(tensor "y")")) << status;
  }
}

TEST(ReferencesTest, LongChainsWorkOrAreRefusedInEitherOrder) {
  EXPECT_EQ(IntegersOf(Must(Plan::Create(Reversed(Chain(40, "int32[1] $%1$s | add(1)")))), "t39"),
            std::vector<int64_t>{44});
  for (const auto& [entries, words] :
       {std::pair(Chain(40, "int32[1] $%1$s | add($%1$s)"), "but the limit is 1024"),
        std::pair(Chain(100'000, "int32[1] $%1$s"), "but the limit is 100")}) {
    EXPECT_TRUE(Fails(Plan::Create(entries), words));
    EXPECT_TRUE(Fails(Plan::Create(Reversed(entries)), words));
  }
}

TEST(ReferencesTest, AWholePlanHasLimitsToo) {
  std::vector<PlanEntry> entries = Chain(9, "int32[1] $%1$s | add($%1$s)");
  for (int i = 0; i < 1000; ++i) entries.push_back({absl::StrFormat("u%d", i), "int32[1] $t8"});
  EXPECT_TRUE(Fails(Plan::Create(entries), "but the limit is 262144"));

  entries[0].tensor = "int32[1] name=" + std::string(4000, 'a');
  EXPECT_TRUE(Fails(Plan::Create(entries), "but the limit is 33554432"));

  entries[0].tensor = "int32[1] categorical(@weights)";
  const auto loader = [](const std::string& /*path*/) -> absl::StatusOr<ParameterTensor> {
    return ParameterTensor(std::vector<double>(60'000, 1));
  };
  EXPECT_TRUE(Fails(Plan::Create(entries, {}, loader), "but the limit is 33554432"));
}

TEST(ReferencesTest, TensorsStillAgreeWithAnotherSeed) {
  const Plan typed = Must(Plan::Create({{"deep", "int64[4] {int64[4] $copy} seed=3"},
                                        {"copy", "int64[4] $x"},
                                        {"x", "int64[4] constant(1) | add({int32[4]})"},
                                        {"own", "int64[4] {int64[4] seed=7 stream=1}"}},
                                       {.seed = 7}));
  const Plan stored = Must(Plan::Parse(typed.ToJson()));
  for (const Plan& plan : {typed, stored, Must(Plan::Parse(stored.ToTypedJson()))}) {
    const Plan changed = Must(plan.WithSeed(8));
    EXPECT_NE(IntegersOf(changed, "x"), IntegersOf(typed, "x"));
    EXPECT_EQ(IntegersOf(changed, "copy"), IntegersOf(changed, "x"));
    EXPECT_EQ(IntegersOf(changed, "deep"), IntegersOf(changed, "x"));
    EXPECT_EQ(IntegersOf(changed, "own"), IntegersOf(typed, "own"));
    EXPECT_EQ(changed.DifferenceFrom(Must(typed.WithSeed(8))), "");
  }
}

TEST(ReferencesTest, ReadingOneTensorTwiceIsNoMistake) {
  std::vector<PlanEntry> entries = {{"w", "f32[4,32] normal"},
                                    {"copy", "bf16[4,32] $w"},
                                    {"data", "float8_e4m3fn[4,32] $w | quantize(mxfp8)"},
                                    {"scales", "e8m0[4,1] $w | scales(mxfp8)"}};
  EXPECT_EQ(Must(Plan::Create(entries)).Warnings(), std::vector<std::string>());
  entries.back().tensor = "e8m0[4,1] $copy | scales(mxfp8)";
  EXPECT_EQ(Must(Plan::Create(entries)).Warnings().size(), 1);
}

}  // namespace
}  // namespace tensorwell

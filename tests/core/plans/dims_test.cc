#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "tensorwell/core/plans/plan.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell {
namespace {

using test::Fails;
using test::Must;

absl::StatusOr<Plan> WithOneTensor(const std::string& dims, const std::string& recipe = "u8[1]") {
  return Plan::Parse(absl::StrFormat(R"({"dims": {%s}, "tensors": {"x": "%s"}})", dims, recipe));
}

std::string ValuesOf(const Plan& plan) {
  std::string text;
  for (const auto& [name, value] : plan.dims()) absl::StrAppendFormat(&text, "%s=%d ", name, value);
  return text;
}

TEST(DimsTest, AreResolvedInAnyOrderAndLeaveOnlyNumbers) {
  const Plan plan = Must(WithOneTensor(R"j("P": "cdiv(T,PAGE)", "T": 1e2, "PAGE": "16", "N": -1)j",
                                       "f32[P,T/4] normal([N],1/PAGE) | pad(lengths=T)"));
  EXPECT_EQ(ValuesOf(plan), "P=7 T=100 PAGE=16 N=-1 ");
  const Plan plain = Must(WithOneTensor("", "f32[7,25] normal([-1],0.0625) | pad(lengths=T)"));
  EXPECT_EQ(plan.ToJson(), plain.ToJson());
  EXPECT_EQ(plan.DifferenceFrom(plain), "");
}

// The examples of docs/spec/datasets.md.
TEST(DimsTest, FractionsAreExact) {
  for (const auto& [expression, value] : std::vector<std::pair<std::string, int64_t>>{
           {"1/49*49", 1}, {"-7//2", -4}, {"-7%2", 1}, {"cdiv(7,2)", 4}, {"0.5*6", 3}}) {
    EXPECT_EQ(Must(WithOneTensor(R"("A": ")" + expression + '"')).dims()[0].value, value);
  }
  EXPECT_TRUE(Fails(WithOneTensor(R"("A": "0.07*100")"), "must be whole"));
}

TEST(DimsTest, MistakesAreRefusedWithNamesAndValues) {
  for (const auto& [dims, words] : std::vector<std::pair<std::string, std::string>>{
           {R"("C": "A", "A": "B+1", "B": "2*A")",
            "cycle, in which each uses the next: A -> B -> A"},
           {R"("A": "A")", "A -> A"},
           {R"("A": "Z+1", "B": 2)", R"(dim "Z" is unknown; the plan's dims are A, B)"},
           {R"("P": "T/N", "T": 10, "N": 3)", R"(dim P is "T/N", which comes to 10/3)"},
           {R"("P": "T//N", "T": 10, "N": 0)", "divides by 0 (T=10, N=0)"},
           {R"("A": 2.5)", "dim A"},
           {R"("A": [2])", R"(dim "A" is a list)"},
           {R"("A": 1, "A": 2)", "repeated"},
           {R"("2x": 1)", R"(dim "2x": its name)"},
           {R"("nan": 1)", R"(dim "nan": its name)"}}) {
    EXPECT_TRUE(Fails(WithOneTensor(dims), words));
  }
  EXPECT_TRUE(Fails(Plan::Parse(R"({"dims": 3, "tensors": {}})"), "dims is 3"));
  EXPECT_TRUE(Fails(WithOneTensor("", "u8[B]"), R"(dim "B" is unknown, for the plan has no dims)"));
  const std::string dims = R"("B": 8, "UNUSED": 1, "T": 4096)";
  EXPECT_TRUE(Fails(WithOneTensor(dims, "u8[T/(B-1)]"), "(B=8, T=4096)"));
  EXPECT_TRUE(Fails(WithOneTensor(dims, "f32[2] uniform(T,B)"), "(B=8, T=4096)"));
}

TEST(DimsTest, ThoseThatDependOnAChangedOneFollow) {
  const Plan plan = Must(WithOneTensor(R"("T": "B*4", "B": 8)", "u8[B,T]"));
  const auto with = [](const Plan& base, const std::vector<Dim>& changes) {
    return base.WithDims(changes);
  };
  const Plan changed = Must(with(plan, {{"B", "2"}}));
  EXPECT_EQ(changed.generators()[0].generator.spec().shape, (Shape{2, 8}));
  EXPECT_EQ(ValuesOf(Must(with(changed, {{"T", "5"}, {"B", "T+1"}}))), "T=5 B=6 ");
  EXPECT_EQ(ValuesOf(plan), "T=32 B=8 ");
  EXPECT_TRUE(Fails(with(plan, {{"b", "2"}}), R"("b" is unknown; the plan's dims are T, B)"));
  EXPECT_TRUE(Fails(with(plan, {{"B", "2"}, {"B", "3"}}), "repeated"));
  EXPECT_TRUE(Fails(with(plan, {{"B", "T"}}), "cycle"));
  EXPECT_TRUE(Fails(with(Must(Plan::Parse(plan.ToJson())), {{"B", "2"}}), "has only numbers"));
}

TEST(DimsTest, TheTypedFormKeepsThemAndNeedsNoFile) {
  const auto loader = [](const std::string& /*path*/) -> absl::StatusOr<ParameterTensor> {
    return ParameterTensor({0.5, 2});
  };
  const Plan plan = Must(Plan::Create({{"x", R"(f32[T,2] normal(@a.npy, @"b,).npy") seed=0x7)"},
                                       {"y", "f32[B,2] $x[:B] name=@a.npy)seed:7 seed=8"},
                                       {"z", "u8[2*2]"}},
                                      {.seed = 7, .dims = {{"T", "2*B"}, {"B", "3"}}}, loader));
  EXPECT_EQ(plan.ToTypedJson(), R"json({
  "seed": "7",
  "dims": {
    "T": "2*B",
    "B": 3
  },
  "tensors": {
    "x": "f32[T,2] normal([0.5,2], [0.5,2])",
    "y": "f32[B,2] $x[:B] name=@a.npy)seed:7 seed=8",
    "z": "uint8[4] uniform(0,255)"
  }
}
)json");
  const std::vector<Dim> changes = {{"B", "5"}};
  const Plan changed = Must(Must(plan.WithDims(changes)).WithSeed(9));
  const Plan again = Must(Plan::Parse(plan.ToTypedJson()));
  EXPECT_EQ(Must(Must(again.WithSeed(9)).WithDims(changes)).ToJson(), changed.ToJson());
  EXPECT_EQ(changed.generators()[0].generator.spec().seed, 9);
  EXPECT_EQ(changed.generators()[1].generator.spec().seed, 8);
}

TEST(DimsTest, AChainMayHaveAnyLength) {
  constexpr int kCount = 100'000;
  PlanOptions options{.dims = {{"D0", "0"}}};
  for (int i = 1; i <= kCount; ++i) {
    options.dims.push_back({absl::StrFormat("D%d", i), absl::StrFormat("D%d+1", i - 1)});
  }
  std::ranges::reverse(options.dims);
  EXPECT_EQ(Must(Plan::Create({{"x", "u8[D100000]"}}, options)).byte_size(), kCount);
}

}  // namespace
}  // namespace tensorwell

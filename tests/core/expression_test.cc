#include "tensorwell/core/spec/expression.h"

#include <gmock/gmock.h>

#include <string>
#include <utility>

#include "tensorwell/core/recipes/scope.h"
#include "tensorwell/core/status.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell::internal {
namespace {

using test::Fails;
using test::Must;

absl::StatusOr<int64_t> FindDim(std::string_view name) {
  if (name == "B") return 8;
  if (name == "x" || name == "e") return 3;
  if (name == "max_len") return 4096;
  return Invalid("%s is no dim", name);
}

TEST(ExpressionTest, ArithmeticIsPythonsButExact) {
  for (const auto& [text, value] : std::initializer_list<std::pair<const char*, Number>>{
           {"B+1", 9},
           {" ( B - 1 ) * -x ", -21},
           {"2+3*4-1", 13},
           {"B-2-1", 5},
           {"B/2/2", 2},
           {"-7//2", -4},
           {"7//-2", -4},
           {"-7%3", 2},
           {"7%-3", -2},
           {"cdiv(max_len,100)", 41},
           {"cdiv(-7,2)", -3},
           {"min(B,x,5)", 3},
           {"max(1/2,1/3)", 0.5},
           {"1/B", 0.125},
           {"1/49*49", 1},
           {"0.5*B", 4},
           {"1e-2*B", 0.08},
           {"1e3+e", 1003},
           {"0x1e+1", 31},
           {"1_000+B", 1008},
           {"9007199254740993*3/3", int64_t{9007199254740993}},
           {"4294967296*4294967296-1", UINT64_MAX}}) {
    EXPECT_EQ(Must(Evaluate("n", text, FindDim)), value) << text;
  }
}

TEST(ExpressionTest, MistakesAreNamed) {
  for (const auto& [text, message] : std::initializer_list<std::pair<std::string, const char*>>{
           {"C+1", "n is \"C+1\": C is no dim"},
           {"B/3", "comes to 8/3"},
           {"B//(x-3)", "divides by 0"},
           {"B+", "belongs at the end"},
           {"(B", ") is missing"},
           {"B*B B", "belongs at \"B\""},
           {"2**B", "belongs at \"*B\""},
           {"pow(2,3)", "use cdiv, min or max"},
           {"cdiv(B)", "two values"},
           {"1e19*1e19", "passes 2^64"},
           {"4294967296*2147483648", "below 2^63"},
           {"0.5*36028797018963969", "must be whole"},
           {std::string(2000, '(') + "1", "nests"},
           {"1+" + std::string(5000, '1'), "longer"}}) {
    EXPECT_TRUE(Fails(EvaluateWhole("n", text, FindDim), message)) << text;
  }
  EXPECT_TRUE(Fails(Evaluate("n", "B+1", {}), "only a plan has dims"));
}

TEST(ExpressionTest, ItStandsForAnyNumberOfARecipeAndOldTextKeepsItsMeaning) {
  for (const auto& [text, printed] : std::initializer_list<std::pair<const char*, const char*>>{
           {"f32[B,cdiv(B,x),max_len] normal(-B,1/B)", "float32[8,3,4096] normal(-8,0.125)"},
           {"f32[2x3,1e3,x,0x10] constant([B,min(B,2)])",
            "float32[2,3,1000,3,0,10] constant([8,2])"},
           {"f32[(B+1)*2] bits | pad(lengths=B,min=B-1)",
            "float32[18] bits | pad(lengths=B,min=7)"},
           {"f32[x] {f32[B,B]}[min(B,1):x+1,B-1]", "float32[3] {float32[8,8]}[1:4,7]"}}) {
    EXPECT_EQ(FormatRecipe(Must(ParseRecipeFieldsIn(text, {.dims = FindDim})).Over({})),
              std::string(printed) + " seed=0 version=1");
  }
}

}  // namespace
}  // namespace tensorwell::internal

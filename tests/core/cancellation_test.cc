#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

#include "tensorwell/core/base/cancellation_poll.h"
#include "tensorwell/core/cancellation_scope.h"
#include "tensorwell/core/generator.h"
#include "tensorwell/tests/support/core.h"

namespace tensorwell::test {
namespace {

// A pass over so many values asks its scope this often.
constexpr int kQuestionsPerPass = 2;
constexpr int64_t kValues = kQuestionsPerPass * internal::CancellationPoll::kStepsPerQuestion;

// `@list` and `@rows` hold kValues halves and ones, and `@ones` only ones.
Spec WithLargeParameters(std::string_view recipe) {
  return Must(ParseRecipe(recipe, [](const std::string& name) {
    std::vector<double> values(kValues, 1);
    for (size_t i = 0; name != "ones" && i < values.size(); i += 2) values[i] = 0.5;
    return ParameterTensor(name == "rows" ? Shape{kValues / 4, 4} : Shape{kValues}, values);
  }));
}

TEST(CancellationScope, EveryLongPassOverAParameterStopsWhenAsked) {
  static_assert(kValues == 131072);
  constexpr std::pair<std::string_view, int> kPasses[] = {
      {"int32[1] categorical(@list)", 5},
      {"int32[32768] categorical(@rows)", 4},
      {"int32[1] categorical(logits=@list)", 6},
      {"float32[1] choice(@list)", 6},
      {"float32[131072] normal(@list)", 1},
      {"int32[131072] uniform(0,@ones)", 3},
      {"float32[131072] uniform(@list,3)", 4},
      {"float32[131072] bernoulli(@list) profile=torch", 1},
      {"int64[32768,2] categorical(@rows) profile=torch", 3},
      {"int64[1] categorical(@list) profile=numpy-default", 3},
      {"float32[1] choice(@list,@list) profile=numpy-legacy", 5},
  };
  for (const auto& [recipe, passes] : kPasses) {
    SCOPED_TRACE(recipe);
    const Spec spec = WithLargeParameters(recipe);
    // Pairing the columns of an alias table is a step short of a pass.
    for (int last = 1; last < passes * kQuestionsPerPass; ++last) {
      int questions = 0;
      const CancellationScope scope([&] { return ++questions >= last; });
      EXPECT_EQ(Generator::Create(spec).status().code(), absl::StatusCode::kCancelled) << last;
      EXPECT_EQ(questions, last);
    }
  }
}

TEST(CancellationScope, ALongListStopsBeingParsed) {
  std::string recipe = "int32[1] categorical([1";
  for (int i = 0; i < kValues; ++i) recipe += ",1";
  const CancellationScope scope([] { return true; });
  EXPECT_EQ(ParseRecipe(recipe + "])").status().code(), absl::StatusCode::kCancelled);
}

TEST(CancellationScope, OnlyTheInnermostIsAskedAndNullIsNone) {
  const Spec spec = WithLargeParameters("int32[1] categorical(@list)");
  Cancellation cancelled;
  cancelled.Cancel();
  {
    const CancellationScope outer(&cancelled);
    {
      const CancellationScope inner([] { return false; });
      EXPECT_TRUE(Generator::Create(spec).ok());
    }
    const CancellationScope null(nullptr);
    EXPECT_FALSE(Generator::Create(spec).ok());
  }
  EXPECT_TRUE(Generator::Create(spec).ok());
}

}  // namespace
}  // namespace tensorwell::test

// A server's memory bound rests on Cost, so real allocation is held to it.

#include <gmock/gmock.h>

#include <set>
#include <string>
#include <vector>

#include "tensorwell/core/recipe.h"
#include "tensorwell/tests/support/heap.h"
#include "tensorwell/tests/support/random_recipes.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell {
namespace {

using test::Must;

constexpr uint64_t kMostWork = 30'000'000;
constexpr uint64_t kMostMemory = uint64_t{1} << 28;

// Returns whether the work was little enough for the reader to be filled too.
bool CheckMemory(const std::string& recipe, const std::string& slice) {
  std::vector<std::byte> out(1 << 17);
  const test::HeapMeter heap;
  const Generator generator = Must(Generator::Create(Must(ParseRecipe(recipe))));
  const int64_t generator_bytes = heap.held_bytes();
  const Reader reader = Must(generator.Open(Must(ParseSlice(slice, generator.spec().shape))));
  const Cost cost = reader.cost();
  const int64_t reader_bytes = heap.held_bytes() - generator_bytes;
  EXPECT_LE(generator_bytes, cost.generator_bytes);
  EXPECT_LE(reader_bytes, cost.memory_bytes - cost.generator_bytes - cost.cursor_bytes);

  const size_t element_bytes = reader.dtype().size();
  uint64_t count = std::min<uint64_t>(reader.element_count(), out.size() / element_bytes);
  while (count > 0 && reader.cost({0, count}).work > kMostWork) count /= 8;
  const int64_t opened = heap.held_bytes();
  heap.TakePeakBytes();
  const absl::Status filled = reader.Fill(0, std::span(out).first(count * element_bytes));
  EXPECT_TRUE(filled.ok() || absl::IsInvalidArgument(filled)) << filled;
  // A generator makes its caches only when it is read.
  EXPECT_LE(heap.TakePeakBytes() - opened + generator_bytes,
            cost.cursor_bytes + cost.generator_bytes);
  return count > 0 && filled.ok();
}

TEST(CostTest, NoRecipeAllocatesMoreThanItDeclares) {
  std::set<std::string> unseen;
  for (const auto signatures : {DistributionSignatures(), StepSignatures(), ProfileSignatures()}) {
    for (const Signature& signature : signatures) unseen.emplace(signature.name);
  }
  test::RandomRecipes recipes(1);
  for (int i = 0; i < 1000; ++i) {
    const Generator generator = recipes.Next();
    const Spec& spec = generator.spec();
    const auto reader = generator.Open(recipes.WindowOf(spec.shape));
    if (!reader.ok()) continue;
    const std::string slice = FormatSlice(reader->window());
    if (reader->cost().memory_bytes > kMostMemory) continue;
    SCOPED_TRACE(FormatRecipe(spec, 8) + " sliced " + slice.substr(0, 100));
    if (!CheckMemory(generator.recipe(), slice)) continue;
    unseen.erase(spec.distribution->name);
    for (const Step& step : spec.distribution->steps) unseen.erase(step.name);
    if (spec.profile) unseen.erase(spec.profile->name);
  }
  EXPECT_THAT(unseen, testing::IsEmpty()) << "give RandomRecipes values that suit these";
}

}  // namespace
}  // namespace tensorwell

// What each row says of its operation is true. Random recipes cover a new row with no change here.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorwell/core/read/magnitude.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/spec/operand.h"
#include "tensorwell/core/steps/pipeline.h"
#include "tensorwell/core/steps/step.h"
#include "tensorwell/tests/support/random_recipes.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell::internal {
namespace {

using test::Must;

constexpr int kRecipeCount = 1000;

// The tensor's first values, unless they are costly or need a bad element.
template <class T>
std::optional<std::vector<T>> FirstValues(const Generator& generator) {
  constexpr uint64_t kMostWork = 1'000'000;
  const Reader reader = Must(generator.Open());
  const uint64_t count = std::min<uint64_t>(reader.element_count(), 1000);
  if (reader.cost({0, count}).work > kMostWork) return std::nullopt;
  std::vector<T> values(count * reader.dtype().size() / sizeof(T));
  const absl::Status filled = reader.Fill(0, std::as_writable_bytes(std::span(values)));
  if (absl::IsInvalidArgument(filled)) return std::nullopt;
  Must(filled);
  return values;
}

// Finding a bound reads them whole.
bool HasSmallOperands(const Spec& spec) {
  bool small = true;
  Spec copy = spec;
  Must(ChangeEachSpec(copy, [&](const Spec& each) {
    small = small &&
            (&each == &copy || Must(Must(Generator::Create(each)).Open()).cost().work < 30'000'000);
    return absl::OkStatus();
  }));
  return small;
}

TEST(RowsTest, NoTwoShareANameOrAGroupOfPlanes) {
  std::set<std::string_view> names;
  for (const auto signatures : {DistributionSignatures(), StepSignatures()}) {
    for (const Signature& signature : signatures) {
      EXPECT_TRUE(names.insert(signature.name).second) << signature.name;
    }
  }
  std::set<uint64_t> groups = {kLengthsPlaneGroup};
  for (const Signature& signature : StepSignatures()) {
    const uint64_t group = RowOfStep({std::string(signature.name)}).plane_group;
    EXPECT_TRUE(group == kDrawsNothing || groups.insert(group).second) << signature.name;
  }
}

TEST(RowsTest, OnlyWhatUsesCountersChangesWithTheOffset) {
  std::set<std::string> never_changed;
  for (const Signature& signature : DistributionSignatures()) {
    if (UsesCounters({std::string(signature.name)})) never_changed.emplace(signature.name);
  }
  test::RandomRecipes recipes(2);
  for (int i = 0; i < kRecipeCount; ++i) {
    Spec moved = recipes.Next().spec();
    if (moved.profile) continue;
    // Only without steps does a change show that the distribution itself draws.
    if (never_changed.contains(moved.distribution->name)) moved.distribution->steps.clear();
    const absl::StatusOr<Generator> generator = Generator::Create(moved);
    if (!generator.ok()) continue;
    moved.counter_offset ^= 1000;
    const auto values = FirstValues<std::byte>(*generator);
    if (!values || values == FirstValues<std::byte>(Must(Generator::Create(moved)))) continue;
    EXPECT_TRUE(UsesCounters(*moved.distribution)) << FormatRecipe(moved, 8);
    if (moved.distribution->steps.empty()) never_changed.erase(moved.distribution->name);
  }
  EXPECT_THAT(never_changed, testing::IsEmpty());
}

TEST(RowsTest, NoValuePassesItsMagnitude) {
  std::set<std::string> unseen;
  for (const Signature& signature : DistributionSignatures()) {
    if (RowOfDistribution({std::string(signature.name)}).magnitude) unseen.emplace(signature.name);
  }
  for (const Signature& signature : StepSignatures()) {
    if (RowOfStep({std::string(signature.name)}).magnitude) unseen.emplace(signature.name);
  }
  test::RandomRecipes recipes(3);
  for (int i = 0; i < kRecipeCount; ++i) {
    Spec spec = recipes.Next().spec();
    spec.dtype = DType::kFloat32;
    const absl::StatusOr<Generator> generator = Generator::Create(spec);
    if (spec.profile || !generator.ok()) continue;
    const Distribution& distribution = *generator->spec().distribution;
    const auto values = FirstValues<float>(*generator);
    if (!values || !HasSmallOperands(generator->spec())) continue;
    const Magnitude bound = Must(MagnitudeOf(generator->spec()));
    if (!bound) continue;
    double greatest = 0;
    for (const float value : *values) {
      if (std::isnormal(value)) greatest = std::max<double>(greatest, std::abs(value));
    }
    // The bound is worked out in float64, and the values are rounded to float32.
    EXPECT_LE(greatest, *bound * (1 + 1e-6)) << FormatRecipe(spec, 8);
    unseen.erase(distribution.name);
    for (const Step& step : distribution.steps) unseen.erase(step.name);
  }
  EXPECT_THAT(unseen, testing::IsEmpty()) << "give RandomRecipes values that suit these";
}

}  // namespace
}  // namespace tensorwell::internal

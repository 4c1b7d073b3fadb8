#include "../expect.h"
#include "parts.h"
#include "tensorwell/core/call.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/spec.h"
#include "tensorwell/core/window.h"

namespace released {
namespace {

namespace tw = tensorwell;
using tw::Engine;

void UseDistributions() {
  const tw::Distribution normal{"normal", {{"stddev", 0.02}}};
  Expect(normal == Must(tw::ParseRecipe("f32[2] Normal(stddev=0.02)")).distribution);
  const tw::ParameterTensor pair({2}, {1, 2});
  Expect(pair.shape().at(0) == 2 && pair.values()[1] == 2);
  Expect(tw::Distribution{"normal", {{"stddev", pair}}} ==
         Must(tw::ParseRecipe("f32[2] normal(stddev=[1,2])")).distribution);
}

void UseRecipes() {
  const tw::Spec spec{.dtype = tw::DType::kBfloat16,
                      .shape = {4, 6},
                      .distribution = tw::Distribution{"bits"},
                      .seed = 1,
                      .stream = 2,
                      .name = {},
                      .counter_offset = 3,
                      .engine = Engine::kThreefry2x32,
                      .profile = {},
                      .version = 1};
  const std::string text =
      "bfloat16[4,6] bits seed=1 stream=2 offset=3 engine=threefry2x32 version=1";
  Expect(Must(tw::ParseRecipe(text)) == spec && tw::FormatRecipe(spec) == text);
  Expect(absl::IsInvalidArgument(tw::ParseRecipe("f32[2] normal(@pair)").status()));
}

void UseWindows() {
  const tw::Spec spec{.shape = {4, 6}};
  const tw::Window window = {{.start = 3, .count = 1, .drop = true},
                             {.start = 5, .count = 3, .step = -2}};
  Expect(Must(tw::ParseSlice("-1,::-2", spec.shape)) == window);
  Expect(tw::Range{1, 2} == tw::Range{.first = 1, .count = 2});
}

}  // namespace

void UseSpecs() {
  UseDistributions();
  UseRecipes();
  UseWindows();
}

}  // namespace released

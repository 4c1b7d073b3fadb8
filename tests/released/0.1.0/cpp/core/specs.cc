#include <algorithm>
#include <array>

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
using tw::IndexItem;
using tw::Parameter;

static_assert(tw::kLatestStreamVersion >= 1);
static_assert(Parameter::kReal == 0 && Parameter::kExact == 1 && Parameter::kRealOrTensor == 2 &&
              Parameter::kTensor == 3 && Parameter::kFlag == 4 && Parameter::kWord == 5);
static_assert(Parameter::kPositional == 0 && Parameter::kNamed == 1);
static_assert(IndexItem::kInteger == 0 && IndexItem::kSlice == 1 && IndexItem::kEllipsis == 2 &&
              IndexItem::kNewAxis == 3);

absl::StatusOr<tw::ParameterTensor> LoadPair(const std::string& /*path*/) {
  return tw::ParameterTensor(std::vector<double>{1, 2});
}

void UseCalls() {
  const tw::ParameterTensor pair(tw::Shape{2}, {1, 2});
  Expect(pair.shape() == tw::Shape{2} && pair.values()[1] == 2 && !pair.elided());
  const tw::ParameterTensor elided = tw::ParameterTensor::Elided({2}, pair.sha256());
  Expect(elided.elided() && elided == pair);

  tw::Distribution normal{"normal", {{"stddev", 0.02}}};
  Expect(normal ==
         tw::Call{.name = "normal", .arguments = {tw::Argument{.name = "stddev", .value = 0.02}}});
  Expect(normal == Must(tw::ParseDistribution("Normal(stddev=0.02)")) && !normal.Find("mean"));
  const tw::Value* stddev = normal.Find("stddev");
  Expect(std::get<tw::Number>(*stddev).ToDouble() == 0.02);
  normal.Set("stddev", pair);
  Expect(std::get<tw::ParameterTensor>(normal.arguments[0].value) == pair);
  const tw::TensorLoader loader = LoadPair;
  Expect(normal == Must(tw::ParseDistribution("normal(stddev=@pair)", loader)));
  Expect(tw::FormatDistribution(normal) == "normal(stddev=[1,2])");
  Expect(tw::FormatDistribution(normal, 1) == "normal(stddev=sha256:" + pair.sha256() + "[2])");

  const tw::Profile profile = Must(tw::ParseProfile("stablehlo(layout=xla)"));
  Expect(std::get<std::string>(*profile.Find("layout")) == "xla");
  Expect(tw::FormatProfile(profile) == "stablehlo(layout=xla)");
}

void UseSignatures() {
  const std::span<const tw::Signature> all = tw::DistributionSignatures();
  const auto normal = std::ranges::find(all, "normal", &tw::Signature::name);
  Expect(normal != all.end() && !normal->summary.empty());
  const Parameter& stddev = normal->parameters[1];
  Expect(stddev.name == "stddev" && stddev.kind == Parameter::kRealOrTensor &&
         stddev.style == Parameter::kPositional && stddev.default_text == "1");
  Expect(std::ranges::count(tw::ProfileSignatures(), "torch", &tw::Signature::name) == 1);

  static constexpr Parameter kMine[] = {
      {"a", Parameter::kReal, Parameter::kPositional, "0"},
      {.name = "b", .kind = Parameter::kExact, .style = Parameter::kNamed, .default_text = "1"}};
  Expect(tw::FormatSignature({"mine", kMine, "Mine."}) == "mine(a=0, b=1)");
}

void UseEngines() {
  constexpr std::pair<Engine, std::string_view> kKnown[] = {
      {Engine::kPhilox4x32, "philox4x32"}, {Engine::kThreefry2x32, "threefry2x32"},
      {Engine::kSplitMix64, "splitmix64"}, {Engine::kXoroshiro128Plus, "xoroshiro128plus"},
      {Engine::kMt19937, "mt19937"},       {Engine::kPhilox4x64, "philox4x64"}};
  int number = 0;
  for (const auto& [engine, name] : kKnown) {
    Expect(static_cast<int>(engine) == number++ && tw::EngineName(engine) == name);
    Expect(Must(tw::ParseEngine(name)) == engine);
  }
  Expect(tw::StreamForName("a") == 0xaf63dc4c8601ec8c);
  Expect(tw::Counter{1, 2} == tw::Counter{.stream = 1, .offset = 2});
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
  Expect(spec == tw::Spec{tw::DType::kBfloat16,
                          {4, 6},
                          tw::Distribution{"bits"},
                          1,
                          2,
                          {},
                          3,
                          Engine::kThreefry2x32,
                          {},
                          1});
  const std::string text =
      "bfloat16[4,6] bits seed=1 stream=2 offset=3 engine=threefry2x32 version=1";
  Expect(Must(tw::ParseRecipe(text)) == spec && tw::FormatRecipe(spec) == text);
  const tw::Spec loaded = Must(tw::ParseRecipe("f32[2] normal(@pair)", LoadPair));
  Expect(tw::FormatRecipe(loaded, 0).find("sha256:") != std::string::npos);
  Expect(absl::IsInvalidArgument(tw::ParseRecipe("f32[2] normal(@pair)").status()));

  tw::SpecFields fields = Must(tw::ParseRecipeFields(text, LoadPair));
  Expect(fields.dtype == spec.dtype && fields.shape == spec.shape &&
         fields.distribution == spec.distribution && fields.seed == 1 && fields.stream == 2 &&
         !fields.name && fields.counter_offset == 3 && fields.engine == spec.engine &&
         !fields.profile && fields.version == 1);
  Expect(fields.Over({}) == spec && !fields.Set("seed", "5").ok());
  fields = {.seed = 5};
  Must(fields.Set("name", "w"));
  Must(fields.Set("dist", "normal(@pair)", LoadPair));
  const tw::Spec over = fields.Over(spec);
  Expect(over.seed == 5 && over.name == "w" && over.distribution == loaded.distribution);
}

void UseWindows() {
  const tw::Shape shape = {4, 6};
  const tw::Window window = {
      tw::AxisSlice{3, 1, 1, true, false},
      {.start = 5, .count = 3, .step = -2, .drop = false, .new_axis = false}};
  const tw::Window resolved = Must(tw::ResolveWindow(window, shape));
  Expect(resolved == window && tw::WindowShape(resolved) == tw::Shape{3});
  Expect(tw::TensorCoordinates(resolved, 1) == std::vector<int64_t>{3, 3});
  Expect(Must(tw::ParseSlice("-1,::-2", shape)) == resolved);
  Expect(Must(tw::ParseSlice(tw::FormatSlice(resolved), shape)) == resolved);
  const std::array index = {
      IndexItem{IndexItem::kInteger, -1},
      IndexItem{.kind = IndexItem::kSlice, .start = {}, .stop = {}, .step = -2}};
  Expect(Must(tw::WindowFromIndex(index, shape)) == resolved);
  Expect(tw::Range{1, 2} == tw::Range{.first = 1, .count = 2});
}

}  // namespace

void UseSpecs() {
  UseCalls();
  UseSignatures();
  UseEngines();
  UseRecipes();
  UseWindows();
}

}  // namespace released

#include "tensorwell/core/steps/pipeline.h"

#include <algorithm>
#include <variant>

#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/spec/operand.h"
#include "tensorwell/core/steps/quantization.h"
#include "tensorwell/core/steps/step.h"

namespace tensorwell::internal {
namespace {

// Two scalars to a byte, which the reader takes as one.
class Packed final : public StepSource {
 public:
  explicit Packed(SharedSource before) : StepSource(std::move(before), 0) {}

  size_t group_scalars() const override { return before().group_scalars() / 2; }
  double Work(const Demand& demand) const override {
    return before().Work({2 * demand.scalars, demand.runs, demand.in_order});
  }
  bool needs_masks() const override { return before().needs_masks(); }

  void Sample(const Tile& tile, std::byte* out) const override {
    Tile halves = tile;
    halves.wanted = nullptr;
    TileMask wanted;
    if (tile.wanted != nullptr && needs_masks()) {
      halves.wanted = wanted.words.data();
      for (size_t i = 0; i < tile.count * group_scalars(); ++i) {
        if ((tile.wanted[i / TileMask::kWordBits] >> (i % TileMask::kWordBits) & 1) != 0)
          wanted.Set(2 * i, 2);
      }
    }
    alignas(64) std::byte scalars[kTileGroups * kMaxGroupBytes];
    before().Sample(halves, scalars);
    PackHalves(scalars, tile.count * before().group_scalars(), out);
  }
};

// Changes `target` from a part of a quantised tensor to that part's source, if the steps make one.
absl::Status FindQuantizedSource(std::vector<Step>& steps, Target& target) {
  const auto step = std::ranges::find_if(steps, IsQuantizingStep);
  if (step == steps.end()) return absl::OkStatus();
  if (step + 1 != steps.end())
    return Invalid("%s is followed by %s, but must be the last step", step->name, step[1].name);
  TW_ASSIGN_OR_RETURN(const Quantization quantization,
                      ReadQuantization(Arguments(*step), RowOfStep(*step).quantized_part));
  TW_ASSIGN_OR_RETURN(target.shape, SourceShape(quantization, *step, target.dtype, target.shape));
  target.dtype = DType::kFloat32;
  return absl::OkStatus();
}

// Returns how many words of each plane they use.
absl::StatusOr<absl::uint128> AddSteps(Spec& spec, const Target& target, SharedSource& source) {
  std::vector<Step>& steps = spec.distribution->steps;
  if (spec.dtype.is_string())
    return Invalid("dtype is %s, but steps take only bool or a numeric dtype", spec.dtype.name());
  source = Regrouped(std::move(source), target.dtype.scalar().size());
  absl::uint128 words = target.scalar_count;
  for (auto step = steps.begin(); step != steps.end(); ++step) {
    const auto earlier = std::ranges::count(steps.begin(), step, step->name, &Step::name);
    StepContext context(*step, target, static_cast<uint64_t>(earlier), std::move(source));
    TW_ASSIGN_OR_RETURN(source, context.row().make(context));
    words = std::max(words, context.words());
    SortArguments(context.row().parameters, *step);
  }
  return words;
}

}  // namespace

absl::StatusOr<Target> FindTarget(Spec& spec) {
  Target target{.dtype = spec.dtype, .shape = spec.shape, .scalar_count = 0, .seed = spec.seed};
  if (spec.dtype.is_packed()) {
    target.dtype = spec.dtype.scalar();
    if (target.shape.empty()) target.shape = {1};
    if (__builtin_mul_overflow(target.shape.back(), 2, &target.shape.back())) {
      return Invalid("shape %s has a row of 2^63 scalars or more as %s; use a smaller one",
                     FormatShape(spec.shape), spec.dtype.name());
    }
  }
  if (spec.distribution) TW_RETURN_IF_ERROR(FindQuantizedSource(spec.distribution->steps, target));
  TW_ASSIGN_OR_RETURN(const uint64_t count,
                      CountElements(target.shape, target.dtype.scalar_count()));
  target.scalar_count = count * target.dtype.scalar_count();
  return target;
}

absl::StatusOr<Source> CompilePipeline(Spec& spec, const OperandInputs& operands) {
  TW_ASSIGN_OR_RETURN(Target target, FindTarget(spec));
  target.engine = *spec.engine;
  target.counter = absl::MakeUint128(spec.stream, spec.counter_offset);
  target.operands = &operands;
  Distribution& distribution = spec.distribution ? *spec.distribution : spec.distribution.emplace();
  if (distribution.name.empty()) {
    Distribution usual = DefaultDistribution(target.dtype);
    usual.steps = std::move(distribution.steps);
    distribution = std::move(usual);
  }
  std::unique_ptr<const Planes> planes = MakePlanes(target.engine, target.seed, target.counter);
  TW_ASSIGN_OR_RETURN(std::unique_ptr<Sampler> sampler, CompileDistribution(distribution, target));
  absl::uint128 words = sampler->CountWords(target.scalar_count);
  Sampler& first = *sampler;
  SharedSource source = std::move(sampler);
  if (!distribution.steps.empty()) {
    TW_ASSIGN_OR_RETURN(const absl::uint128 step_words, AddSteps(spec, target, source));
    words = std::max(words, step_words);
  }
  if (spec.dtype.is_packed()) source = std::make_unique<Packed>(std::move(source));
  const absl::uint128 next_counter = planes->CounterAfter(words);
  first.Attach(std::move(planes));
  return Source{.tiles = std::move(source), .next_counter = next_counter};
}

bool UsesCounters(const Distribution& distribution) {
  const auto derives_stream = [](const Argument& argument) {
    const auto* operand = std::get_if<Operand>(&argument.value);
    return operand != nullptr && operand->inherits().stream && HasStreams(operand->spec()) &&
           UsesCounters(*operand->spec().distribution);
  };
  return RowOfDistribution(distribution).uses_counters ||
         std::ranges::any_of(distribution.arguments, derives_stream) ||
         std::ranges::any_of(distribution.steps, [&](const Step& step) {
           return RowOfStep(step).plane_group != kDrawsNothing ||
                  std::ranges::any_of(step.arguments, derives_stream);
         });
}

Magnitude MagnitudeBound(const Distribution& distribution) {
  const auto first = RowOfDistribution(distribution).magnitude;
  Magnitude bound = first != nullptr ? first(distribution) : std::nullopt;
  for (const Step& step : distribution.steps) {
    const auto next = RowOfStep(step).magnitude;
    if (!bound || next == nullptr) return std::nullopt;
    bound = next(step, *bound);
  }
  return bound;
}

std::vector<SharedLengths> LengthsOfSteps(const Distribution& distribution, const Target& target) {
  std::vector<SharedLengths> all;
  for (const Step& step : distribution.steps) {
    const auto find = RowOfStep(step).lengths;
    if (auto lengths = find != nullptr ? find(step, target.shape) : std::nullopt)
      all.push_back(*std::move(lengths));
  }
  return all;
}

}  // namespace tensorwell::internal

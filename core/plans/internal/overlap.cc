#include "tensorwell/core/plans/internal/overlap.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "absl/numeric/int128.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/spec/profile_signatures.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/steps/pipeline.h"
#include "tensorwell/core/steps/quantization.h"

namespace tensorwell::internal {
namespace {

// Tensors can share words only under one engine, seed and profile.
using Sequence = std::tuple<Engine, uint64_t, std::string>;

// The counters from `first` to `last`, inclusive.
struct Claim {
  absl::uint128 first;
  absl::uint128 last;
  const PlannedTensor* tensor;
};

const Step* QuantizingStep(const Spec& spec) {
  if (!spec.distribution || spec.distribution->steps.empty()) return nullptr;
  return IsQuantizingStep(spec.distribution->steps.back()) ? &spec.distribution->steps.back()
                                                           : nullptr;
}

// The float32 tensor that this one quantises, or else this one.
std::string SourceRecipe(Spec spec) {
  if (QuantizingStep(spec) != nullptr) {
    const absl::StatusOr<Target> source = FindTarget(spec);
    spec.dtype = source->dtype;
    spec.shape = source->shape;
    spec.distribution->steps.pop_back();
  }
  spec.name.reset();  // Its stream remains.
  return FormatRecipe(spec, 0);
}

// Tied weights are meant to be related. So are the parts of a quantised tensor, to each other and
// to their source.
bool ShareASource(const Spec& a, const Spec& b) {
  if (a.name && a == b) return true;
  return (QuantizingStep(a) != nullptr || QuantizingStep(b) != nullptr) &&
         SourceRecipe(a) == SourceRecipe(b);
}

// What the parts of one quantised tensor have in common: the source, the scheme and its options.
std::string QuantizationKey(const Spec& spec, Step step) {
  step.name = "quantize";
  Arguments(step).Remove("shape");
  return SourceRecipe(spec) + FormatDistribution({.name = "", .steps = {std::move(step)}});
}

// Each tensor's name picks its stream unless it has one, so scales and values easily miss their
// data.
void FindStrayParts(std::span<const PlannedTensor> tensors, std::set<std::string>& warnings) {
  std::set<std::string> data;
  for (const PlannedTensor& tensor : tensors) {
    const Step* step = QuantizingStep(tensor.generator.spec());
    if (step != nullptr && RowOfStep(*step).quantized_part == QuantizedPart::kData)
      data.insert(QuantizationKey(tensor.generator.spec(), *step));
  }
  for (const PlannedTensor& tensor : tensors) {
    const Step* step = QuantizingStep(tensor.generator.spec());
    if (step == nullptr || data.empty() ||
        data.contains(QuantizationKey(tensor.generator.spec(), *step)))
      continue;
    warnings.insert(absl::StrFormat(
        "tensor %s holds the %s of none of the plan's quantised tensors; give it "
        "its data's distribution, scheme, seed and stream",
        Quote(tensor.name),
        RowOfStep(*step).quantized_part == QuantizedPart::kScales ? "scales" : "values"));
  }
}

Sequence SequenceOf(const Spec& spec) {
  std::optional<Profile> profile = spec.profile;
  if (profile) Arguments(*profile).Remove("spare");  // It is a value, and moves no word.
  return {spec.engine.value_or(Engine::kPhilox4x32), spec.seed,
          profile ? FormatProfile(*profile) : ""};
}

void AddClaims(const PlannedTensor& tensor, std::map<Sequence, std::vector<Claim>>& sequences) {
  const Spec& spec = tensor.generator.spec();
  if (tensor.byte_size == 0 || (spec.distribution && !UsesCounters(*spec.distribution))) return;
  std::vector<Claim>& claims = sequences[SequenceOf(spec)];
  const Counter next = tensor.generator.least_next_counter();
  const absl::uint128 first = absl::MakeUint128(spec.stream, spec.counter_offset);
  const absl::uint128 end = absl::MakeUint128(next.stream, next.offset);
  if (end == first) {
    // A profile with no offset cannot tell where it ends. Any other has then drawn no new word.
    if (!spec.profile || FindProfile(spec.profile->name)->start == Start::kFixed) {
      claims.push_back({first, first, &tensor});
    }
    return;
  }
  if (end > first) {
    claims.push_back({first, end - 1, &tensor});
    return;
  }
  claims.push_back({first, absl::Uint128Max(), &tensor});  // The counter wraps.
  if (end != 0) claims.push_back({0, end - 1, &tensor});
}

}  // namespace

std::vector<std::string> FindOverlaps(std::span<const PlannedTensor> tensors) {
  std::map<Sequence, std::vector<Claim>> sequences;
  for (const PlannedTensor& tensor : tensors) AddClaims(tensor, sequences);

  std::set<std::string> warnings;
  FindStrayParts(tensors, warnings);
  for (auto& [sequence, claims] : sequences) {
    std::ranges::sort(claims, {}, [](const Claim& c) { return std::tie(c.first, c.tensor); });
    const Claim* furthest = nullptr;
    for (const Claim& claim : claims) {
      if (furthest != nullptr && claim.first <= furthest->last &&
          !ShareASource(furthest->tensor->generator.spec(), claim.tensor->generator.spec())) {
        const auto [a, b] = std::minmax(furthest->tensor->name, claim.tensor->name);
        warnings.insert(absl::StrFormat(
            "tensors %s and %s draw the same random words, so their values are related; give one "
            "its own seed, stream or offset",
            Quote(a), Quote(b)));
      }
      if (furthest == nullptr || claim.last > furthest->last) furthest = &claim;
    }
  }
  return {warnings.begin(), warnings.end()};
}

}  // namespace tensorwell::internal

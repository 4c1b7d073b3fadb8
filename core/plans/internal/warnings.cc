// Plan::Warnings: the likely mistakes that show only when tensors are compared with each other.

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/numeric/int128.h"
#include "tensorwell/core/plans/internal/resolved_plan.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/spec/profile_signatures.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/steps/pipeline.h"
#include "tensorwell/core/steps/quantization.h"

namespace tensorwell {
namespace internal {
namespace {

std::vector<std::string> WarningsOfTexts(const ResolvedPlan& plan) {
  std::vector<std::string> warnings;
  for (size_t i = 0; i < plan.texts.size(); ++i) {
    for (const std::string& warning : plan.texts[i].warnings) {
      warnings.push_back("tensor " + Quote(plan.generators[i].name) + ": " + warning);
    }
  }
  return warnings;
}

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
  spec.name.reset();  // Its stream remains, unless it draws nothing, as `$weights` does.
  if (spec.distribution && !UsesCounters(*spec.distribution)) {
    spec.seed = spec.stream = spec.counter_offset = 0;
  }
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
        RowOfStep(*step).quantized_part == QuantizedPart::kData ||
        data.contains(QuantizationKey(tensor.generator.spec(), *step)))
      continue;
    warnings.insert(FormatText(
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

// A warning for each tensor that draws some of the same random words as another.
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
        warnings.insert(FormatText(
            "tensors %s and %s draw the same random words, so their values are related; give one "
            "its own seed, stream or offset",
            Quote(a), Quote(b)));
      }
      if (furthest == nullptr || claim.last > furthest->last) furthest = &claim;
    }
  }
  return {warnings.begin(), warnings.end()};
}

constexpr std::array<std::string_view, 4> kLengthsTraits = {"the seed", "min", "the longest length",
                                                            "the number of rows"};

// A `pad` step or a `lengths` distribution, with all that its lengths depend on.
struct LengthsUser {
  const PlannedTensor* tensor;
  std::string name;
  std::array<uint64_t, kLengthsTraits.size()> traits;
};

std::vector<LengthsUser> LengthsUsersIn(const PlannedTensor& tensor) {
  Spec spec = tensor.generator.spec();
  std::vector<LengthsUser> users;
  if (!spec.distribution || spec.profile || tensor.byte_size == 0) return users;
  const absl::StatusOr<Target> target = FindTarget(spec);
  if (!target.ok()) return users;
  const auto add = [&](const SharedLengths& lengths) {
    const uint64_t rows = CountElements(lengths.shape).value_or(0);
    users.push_back({&tensor, lengths.name, {spec.seed, lengths.least, lengths.greatest, rows}});
  };
  if (const auto own = RowOfDistribution(*spec.distribution).lengths) {
    if (const auto lengths = own(*spec.distribution, target->shape)) add(*lengths);
  }
  for (const SharedLengths& lengths : LengthsOfSteps(*spec.distribution, *target)) add(lengths);
  return users;
}

// Empty if they agree.
std::string DescribeDisagreement(const LengthsUser& a, const LengthsUser& b) {
  for (size_t i = 0; i < kLengthsTraits.size(); ++i) {
    if (a.traits[i] == b.traits[i]) continue;
    return FormatText(
        "tensors %s and %s both use the lengths %s, but disagree on them, as %s is %d and %d; make "
        "it the same, or give one its own name for its lengths",
        Quote(a.tensor->name), Quote(b.tensor->name), Quote(a.name), kLengthsTraits[i], a.traits[i],
        b.traits[i]);
  }
  return "";
}

// A warning for each tensor whose `pad` or `lengths` has the name of another's, but not its values.
std::vector<std::string> FindDisagreeingLengths(std::span<const PlannedTensor> tensors) {
  std::map<std::pair<std::string, uint64_t>, LengthsUser> first_users;
  std::set<std::string> warnings;
  for (const PlannedTensor& tensor : tensors) {
    for (const LengthsUser& user : LengthsUsersIn(tensor)) {
      // Tensors that choose no name, and have different seeds, are not meant to agree.
      const uint64_t seed = user.name == "default" ? tensor.generator.spec().seed : 0;
      const LengthsUser& first = first_users.try_emplace({user.name, seed}, user).first->second;
      if (std::string warning = DescribeDisagreement(first, user); !warning.empty()) {
        warnings.insert(std::move(warning));
      }
    }
  }
  return {warnings.begin(), warnings.end()};
}

}  // namespace
}  // namespace internal

std::vector<std::string> Plan::Warnings() const {
  constexpr size_t kMaxWarnings = 5;
  std::vector<std::string> warnings;
  for (std::vector<std::string> kind :
       {internal::WarningsOfTexts(*state_), internal::FindOverlaps(state_->tensors),
        internal::FindDisagreeingLengths(state_->tensors)}) {
    if (const size_t count = kind.size(); count > kMaxWarnings + 1) {
      kind.resize(kMaxWarnings);
      kind.push_back(FormatText("there are %d more like those", count - kMaxWarnings));
    }
    warnings.insert(warnings.end(), kind.begin(), kind.end());
  }
  return warnings;
}

}  // namespace tensorwell

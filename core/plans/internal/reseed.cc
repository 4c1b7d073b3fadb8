// Plan::WithSeed.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tensorwell/core/plans/internal/plan_builder.h"
#include "tensorwell/core/plans/internal/resolved_plan.h"
#include "tensorwell/core/plans/internal/typed_recipe.h"
#include "tensorwell/core/recipes/scope.h"
#include "tensorwell/core/spec/operand.h"
#include "tensorwell/core/spec/seed.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace internal {
namespace {

// The specs of the plan's tensors with the new seed. An operand that is written out takes it only
// if it is one of those tensors, as `$name` is in a stored plan. Any other has a seed of its own,
// which may equal the plan's by chance, and keeps its values as an array in its place would.
absl::StatusOr<std::vector<Spec>> ReseededSpecs(const ResolvedPlan& plan, uint64_t new_seed) {
  std::vector<Spec> specs;
  std::vector<uint64_t> sizes;
  sizes.reserve(plan.generators.size());
  for (const NamedGenerator& named : plan.generators) {
    sizes.push_back(Operand(specs.emplace_back(named.generator.spec())).written_size().operands);
  }
  // A tensor is smaller than any that it is an operand of.
  std::vector<size_t> order(specs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return sizes[i]; });
  // A recipe that keeps its text needs a spec only if another has it written out.
  const bool any_written_out = std::ranges::any_of(
      order, [&](size_t i) { return plan.texts[i].recipe.empty() && HasOperands(specs[i]); });

  std::set<std::string> followers;  // Each with its operands changed, but not yet its own seed.
  for (const size_t i : order) {
    if (!any_written_out && !plan.texts[i].recipe.empty()) continue;
    TW_RETURN_IF_ERROR(ChangeEachSpec(specs[i], [&](Spec& spec) {
      if (spec.seed != plan.options.seed) return absl::OkStatus();
      if (any_written_out) {
        const std::string text = FormatOperand(Operand(spec), /*elide_above=*/0);
        if (&spec == &specs[i]) followers.insert(text);
        if (!followers.contains(text)) return absl::OkStatus();
      }
      spec.seed = new_seed;
      if (TakesStreamFromSeed(spec) && !spec.name) spec.stream = 0;
      return absl::OkStatus();
    }));
  }
  return specs;
}

}  // namespace
}  // namespace internal

absl::StatusOr<Plan> Plan::WithSeed(uint64_t new_seed) const {
  TW_ASSIGN_OR_RETURN(std::vector<Spec> specs, internal::ReseededSpecs(*state_, new_seed));
  PlanOptions new_options = options();
  new_options.seed = new_seed;
  internal::PlanBuilder builder(new_options, {}, state_->files);
  for (size_t i = 0; i < specs.size(); ++i) {
    const auto& [name, generator] = generators()[i];
    std::vector<std::string> warnings;
    if (auto warning = internal::WarnOfSeed(specs[i]); warning && generator.spec().seed == seed()) {
      warnings.push_back(*std::move(warning));
    }
    if (const std::string& recipe = state_->texts[i].recipe; !recipe.empty()) {
      builder.Add({name, internal::WithoutSeed(recipe, seed())});
    } else if (specs[i] == generator.spec()) {
      builder.Add({name, generator}, std::move(warnings));
    } else {
      builder.Add({name, std::move(specs[i])}, std::move(warnings));
    }
  }
  TW_ASSIGN_OR_RETURN(auto resolved, std::move(builder).Finish());
  return Plan(std::move(resolved));
}

}  // namespace tensorwell

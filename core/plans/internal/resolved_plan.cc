#include "tensorwell/core/plans/internal/resolved_plan.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

#include "tensorwell/core/base/text.h"
#include "tensorwell/core/plans/internal/parameter_files.h"
#include "tensorwell/core/plans/internal/sharding.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/spec/seed.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

std::string TensorLabel(std::string_view name) { return "tensor " + Quote(name); }

// Tensors that name one file share its values, which are read once.
TensorLoader WithCache(TensorLoader loader) {
  if (!loader) return loader;
  auto loaded = std::make_shared<std::map<std::string, ParameterTensor>>();
  return [loader = std::move(loader), loaded](const std::string& path) {
    if (const auto found = loaded->find(path); found != loaded->end()) {
      return absl::StatusOr<ParameterTensor>(found->second);
    }
    absl::StatusOr<ParameterTensor> tensor = loader(path);
    if (tensor.ok()) loaded->emplace(path, *tensor);
    return tensor;
  };
}

absl::StatusOr<uint64_t> ChooseVersion(const ResolvedPlan& plan) {
  if (const std::optional<uint64_t> version = plan.options.format_version) {
    TW_RETURN_IF_ERROR(CheckFormatVersion(*version));
    if (*version == 1 && plan.format == DatasetFormat::kCheckpoint) {
      return Invalid(R"(format "checkpoint" needs format_version 2; leave format_version out)");
    }
    return *version;
  }
  const bool has_files = std::ranges::any_of(plan.generators, [](const NamedGenerator& named) {
    return !LargeParameters(named.generator.spec()).empty();
  });
  return has_files || plan.format != DatasetFormat::kNpy ? 2 : 1;
}

}  // namespace

bool TakesStreamFromSeed(const Spec& spec) {
  const Value* words = spec.profile ? spec.profile->Find("state_words") : nullptr;
  return words != nullptr && *words == Value(Number(2));
}

PlanBuilder::PlanBuilder(const PlanOptions& options, TensorLoader loader)
    : plan_(std::make_shared<ResolvedPlan>()), loader_(WithCache(std::move(loader))) {
  plan_->options = options;
  plan_->format = options.format.value_or(DatasetFormat::kNpy);
}

absl::StatusOr<Generator> PlanBuilder::CompileWithFiles(Spec spec) {
  TW_RETURN_IF_ERROR(LoadParameterFiles(loader_, spec));
  return Generator::Create(std::move(spec));
}

absl::StatusOr<Generator> PlanBuilder::Compile(PlanEntry& entry) {
  if (!IsUtf8(entry.name)) return Invalid("its name is not UTF-8");
  if (const auto* generator = std::get_if<Generator>(&entry.tensor)) return *generator;
  if (auto* spec = std::get_if<Spec>(&entry.tensor)) return Generator::Create(std::move(*spec));

  const std::string& recipe = std::get<std::string>(entry.tensor);
  TW_ASSIGN_OR_RETURN(SpecFields fields, ParseRecipeFields(recipe, loader_));
  if (!fields.dtype || !fields.shape) TW_RETURN_IF_ERROR(ParseRecipe(recipe, loader_).status());
  if (!fields.stream && !fields.name && !fields.engine && !fields.profile) fields.name = entry.name;
  Spec spec = fields.Over({.seed = plan_->options.seed});
  if (auto warning = WarnOfSeed(spec)) fields.warnings.push_back(*std::move(warning));
  for (const std::string& warning : fields.warnings) {
    plan_->warnings.push_back(TensorLabel(entry.name) + ": " + warning);
  }
  return CompileWithFiles(std::move(spec));
}

absl::Status PlanBuilder::Add(PlanEntry entry) {
  if (entry.name.empty()) return Invalid("tensor \"\": its name is empty; give it one");
  absl::StatusOr<Generator> generator = Compile(entry);
  if (!generator.ok()) return Annotate(generator.status(), TensorLabel(entry.name));
  plan_->generators.push_back({std::move(entry.name), *std::move(generator)});
  stored_recipes_.emplace_back();
  return absl::OkStatus();
}

absl::Status PlanBuilder::AddWithPlansSeed(const std::string& name, Spec spec) {
  spec.seed = plan_->options.seed;
  if (TakesStreamFromSeed(spec) && !spec.name) spec.stream = 0;
  if (const auto warning = WarnOfSeed(spec)) {
    plan_->warnings.push_back(TensorLabel(name) + ": " + *warning);
  }
  return Add({name, std::move(spec)});
}

absl::Status PlanBuilder::AddStored(const std::string& name, const std::string& recipe) {
  absl::StatusOr<Spec> spec = ParseRecipe(recipe);
  // From version 2, a dataset keeps large parameters in files, so text that spells them out is not
  // what it would store.
  const bool is_as_stored =
      spec.ok() && (plan_->options.format_version == 1 || LargeParameters(*spec).empty());
  const absl::StatusOr<Generator> generator =
      spec.ok() ? CompileWithFiles(*std::move(spec)) : spec.status();
  if (!generator.ok()) return Annotate(generator.status(), TensorLabel(name));
  TW_RETURN_IF_ERROR(Add({name, *generator}));
  if (is_as_stored) stored_recipes_.back() = recipe;
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const ResolvedPlan>> PlanBuilder::Finish() && {
  ResolvedPlan& plan = *plan_;
  if (plan.generators.empty()) {
    return Invalid(R"(tensors is empty; give names and recipes, as in {"x": "float32[100,8]"})");
  }
  if (plan.options.shard_bytes == 0) {
    return Invalid(R"(shard_bytes is 0; give a size, such as "256MiB")");
  }
  TW_ASSIGN_OR_RETURN(plan.version, ChooseVersion(plan));

  std::vector<size_t> order(plan.generators.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) -> auto& { return plan.generators[i].name; });
  for (const size_t i : order) {
    const auto& [name, generator] = plan.generators[i];
    const Spec& spec = generator.spec();
    if (!plan.tensors.empty() && plan.tensors.back().name == name) {
      return Invalid("%s is repeated; give it once", TensorLabel(name));
    }
    const bool has_files = plan.version > 1 && !LargeParameters(spec).empty();
    std::string recipe = std::move(stored_recipes_[i]);
    if (recipe.empty()) {
      recipe = has_files ? FormatRecipe(spec, kMaxValuesInPlan) : generator.recipe();
    }

    const absl::StatusOr<uint64_t> byte_size = CountBytes(spec.shape, spec.dtype.size());
    if (!byte_size.ok()) return Annotate(byte_size.status(), TensorLabel(name));
    plan.byte_size += *byte_size;
    if (plan.byte_size > uint64_t{std::numeric_limits<int64_t>::max()}) {
      return Invalid("tensors hold 2^63 bytes or more in all; make them smaller");
    }
    const uint64_t row_count = spec.shape.empty() ? 1 : spec.shape.front();
    plan.tensors.push_back({name, std::move(recipe), generator, *byte_size, row_count});
  }

  plan.dataset_status = CutIntoShards(plan);
  if (plan.options.format) TW_RETURN_IF_ERROR(plan.dataset_status);
  return std::move(plan_);
}

}  // namespace tensorwell::internal

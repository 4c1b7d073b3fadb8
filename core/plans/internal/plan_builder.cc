#include "tensorwell/core/plans/internal/plan_builder.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string_view>
#include <utility>
#include <variant>

#include "tensorwell/core/base/text.h"
#include "tensorwell/core/plans/internal/parameter_files.h"
#include "tensorwell/core/plans/internal/sharding.h"
#include "tensorwell/core/plans/internal/typed_recipe.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/recipes/scope.h"
#include "tensorwell/core/spec/operand.h"
#include "tensorwell/core/spec/seed.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

std::string TensorLabel(std::string_view name) { return "tensor " + Quote(name); }

// Of the names and words in the spec and its operands.
uint64_t CountCharacters(Spec spec) {
  uint64_t count = 0;
  const auto add_words = [&](const Call& call) {
    for (const Argument& argument : call.arguments) {
      if (const auto* word = std::get_if<std::string>(&argument.value)) count += word->size();
    }
  };
  // The parser refuses an operand that is too large to walk.
  ChangeEachSpec(spec, [&](Spec& each) {
    if (each.name) count += each.name->size();
    if (!each.distribution) return absl::OkStatus();
    add_words(*each.distribution);
    for (const Step& step : each.distribution->steps) add_words(step);
    return absl::OkStatus();
  }).IgnoreError();
  return count;
}

absl::StatusOr<uint64_t> ChooseVersion(const ResolvedPlan& plan) {
  if (const std::optional<uint64_t> version = plan.options.format_version) {
    TW_RETURN_IF_ERROR(CheckFormatVersion(*version));
    if (*version == 1 && plan.format == DatasetFormat::kCheckpoint) {
      return Invalid(R"(format "checkpoint" needs format_version 2; leave format_version out)");
    }
    if (*version < 3 && plan.options.rows_per_shard) {
      return Invalid("rows_per_shard needs format_version 3; leave format_version out");
    }
    return *version;
  }
  if (plan.options.rows_per_shard) return 3;
  if (plan.format != DatasetFormat::kNpy) return 2;
  const bool has_files = std::ranges::any_of(plan.generators, [](const NamedGenerator& named) {
    return !LargeParameters(named.generator.spec()).empty();
  });
  return has_files ? 2 : 1;
}

}  // namespace

PlanBuilder::PlanBuilder(const PlanOptions& options, TensorLoader loader, LoadedFiles files)
    : plan_(std::make_shared<ResolvedPlan>()), loader_(std::move(loader)) {
  plan_->options = options;
  plan_->format = options.format.value_or(DatasetFormat::kNpy);
  plan_->files = std::move(files);
}

void PlanBuilder::Add(PlanEntry entry, std::vector<std::string> warnings) {
  entries_.push_back({.given = std::move(entry), .text = {.warnings = std::move(warnings)}});
}

void PlanBuilder::AddStored(std::string name, std::string recipe) {
  entries_.push_back({.given = {std::move(name), std::move(recipe)}, .is_stored = true});
}

absl::Status PlanBuilder::IndexNames() {
  for (const Entry& entry : entries_) {
    const std::string& name = entry.given.name;
    if (name.empty()) return Invalid("tensor \"\": its name is empty; give it one");
    if (!IsUtf8(name)) return Invalid("%s: its name is not UTF-8", TensorLabel(name));
    if (!places_.emplace(name, places_.size()).second) {
      return Invalid("%s is repeated; give it once", TensorLabel(name));
    }
  }
  return absl::OkStatus();
}

// Tensors that name one file share its values, which are read once.
TensorLoader PlanBuilder::CachingLoader() {
  if (!loader_ && plan_->files.empty()) return {};
  return [this](const std::string& path) -> absl::StatusOr<ParameterTensor> {
    if (const auto found = plan_->files.find(path); found != plan_->files.end()) {
      return found->second;
    }
    if (!loader_) return Invalid("the plan has not read %s", Quote(path));
    TW_ASSIGN_OR_RETURN(const ParameterTensor tensor, loader_(path));
    return plan_->files.emplace(path, tensor).first->second;
  };
}

absl::Status PlanBuilder::Read(Entry& entry, DependencyOrder& order) {
  if (const auto* recipe = std::get_if<std::string>(&entry.given.tensor)) {
    return entry.is_stored ? ReadStored(entry, *recipe) : ReadTyped(entry, *recipe, order);
  }
  if (const auto* generator = std::get_if<Generator>(&entry.given.tensor)) {
    entry.generator = *generator;
  } else {
    entry.spec = std::get<Spec>(std::move(entry.given.tensor));
  }
  return absl::OkStatus();
}

absl::Status PlanBuilder::ReadStored(Entry& entry, const std::string& recipe) {
  TW_ASSIGN_OR_RETURN(entry.spec, ParseRecipe(recipe));
  // From version 2, a dataset keeps large parameters in files, so text that spells them out is not
  // what it would store.
  if (plan_->options.format_version == 1 || LargeParameters(entry.spec).empty()) {
    entry.stored_recipe = recipe;
  }
  return LoadParameterFiles(CachingLoader(), entry.spec);
}

absl::Status PlanBuilder::ReadTyped(Entry& entry, const std::string& recipe,
                                    DependencyOrder& order) {
  WrittenSize referenced;
  const Scope scope{.loader = CachingLoader(),
                    .dims = [&](std::string_view name) -> absl::StatusOr<int64_t> {
                      TW_ASSIGN_OR_RETURN(const size_t place, plan_->dims.Find(name));
                      entry.dims.insert(place);
                      return plan_->dims.values()[place].value;
                    },
                    .tensors = [&](const std::string& name) -> absl::StatusOr<Spec> {
                      TW_ASSIGN_OR_RETURN(Spec spec, Reference(name, order));
                      const WrittenSize size = Operand(spec).written_size();
                      referenced.operands += size.operands;
                      referenced.values += size.values + CountCharacters(spec);
                      return spec;
                    }};
  TW_ASSIGN_OR_RETURN(SpecFields fields, ParseRecipeFieldsIn(recipe, scope));
  if (order.lacks_any()) return absl::OkStatus();
  TW_RETURN_IF_ERROR(CountReferences(referenced));

  if (!fields.stream && !fields.name && !fields.profile && TakesStreamFromName(fields.engine)) {
    fields.name = entry.given.name;
  }
  entry.spec = fields.Over({.seed = plan_->options.seed});
  entry.text.warnings = std::move(fields.warnings);
  if (auto warning = WarnOfSeed(entry.spec)) entry.text.warnings.push_back(*std::move(warning));
  entry.text.has_references = !entry.dims.empty() || referenced.operands > 0;
  entry.text.lacks_distribution = !fields.distribution || fields.distribution->name.empty();
  if (entry.text.has_references || entry.text.lacks_distribution) entry.text.recipe = recipe;
  return LoadParameterFiles(scope.loader, entry.spec);
}

// The spec of `$name`. The placeholder for a recipe that is not read yet has its shape, for a slice
// to be taken of.
absl::StatusOr<Spec> PlanBuilder::Reference(const std::string& name, DependencyOrder& order) const {
  const auto found = places_.find(name);
  if (found == places_.end()) {
    return Invalid("%s is unknown; the plan's tensors are %s", TensorLabel(name),
                   JoinBriefly(entries_.size(), ", ",
                               [&](size_t i) { return Quote(entries_[i].given.name); }));
  }
  const Entry& entry = entries_[found->second];
  if (const auto* generator = std::get_if<Generator>(&entry.given.tensor)) return generator->spec();
  if (order.Need(found->second)) return entry.spec;
  if (const auto* spec = std::get_if<Spec>(&entry.given.tensor)) return *spec;
  const auto dims = [&](std::string_view dim) -> absl::StatusOr<int64_t> {
    TW_ASSIGN_OR_RETURN(const size_t place, plan_->dims.Find(dim));
    return plan_->dims.values()[place].value;
  };
  const std::string_view head = DTypeAndShape(std::get<std::string>(entry.given.tensor));
  TW_ASSIGN_OR_RETURN(const SpecFields fields, ParseRecipeFieldsIn(head, {.dims = dims}));
  return fields.Over({});
}

// Each use of a tensor is compiled and stored by itself, so without these limits a short plan could
// take any amount of time and memory.
absl::Status PlanBuilder::CountReferences(const WrittenSize& size) {
  referenced_.operands += size.operands;
  referenced_.values += size.values;
  const bool has_many = referenced_.operands > kMaxPlanOperands;
  if (!has_many && referenced_.values <= kMaxPlanOperandValues) return absl::OkStatus();
  return Invalid(
      "with it, the plan's uses of $name come to %d %s when written out, but the limit is %d; use "
      "fewer, or split the plan",
      has_many ? referenced_.operands : referenced_.values,
      has_many ? "operands and lists" : "values of lists and files and characters of names",
      has_many ? kMaxPlanOperands : kMaxPlanOperandValues);
}

absl::Status PlanBuilder::Describe(const Entry& entry, const absl::Status& status) const {
  if (status.ok()) return status;
  return Annotate(plan_->dims.WithValues(status, entry.dims), TensorLabel(entry.given.name));
}

// Reading is cheap, because specs share their operands, so every limit is checked before anything
// is compiled. Operands are compiled before their users, so that an error names the tensor at
// fault.
absl::Status PlanBuilder::Compile() {
  DependencyOrder order("tensors", entries_.size());
  const auto read = [&](size_t i) { return Describe(entries_[i], Read(entries_[i], order)); };
  const auto name = [&](size_t i) { return Quote(entries_[i].given.name); };
  TW_ASSIGN_OR_RETURN(const std::vector<size_t> resolved, order.Resolve(read, name));
  for (const size_t i : resolved) {
    Entry& entry = entries_[i];
    if (entry.generator) continue;
    absl::StatusOr<Generator> generator = Generator::Create(std::move(entry.spec));
    if (!generator.ok()) return Describe(entry, generator.status());
    entry.generator = *std::move(generator);
  }
  plan_->generators.reserve(entries_.size());
  plan_->texts.reserve(entries_.size());
  for (Entry& entry : entries_) {
    if (entry.generator) plan_->generators.push_back({entry.given.name, *entry.generator});
    plan_->texts.push_back(std::move(entry.text));
  }
  return absl::OkStatus();
}

absl::Status PlanBuilder::ListByName() {
  ResolvedPlan& plan = *plan_;
  plan.tensors.reserve(places_.size());
  for (const auto& [name, i] : places_) {
    const Generator& generator = plan.generators[i].generator;
    const Spec& spec = generator.spec();
    const bool has_files = plan.version > 1 && !LargeParameters(spec).empty();
    std::string recipe = std::move(entries_[i].stored_recipe);
    if (recipe.empty()) {
      recipe = has_files ? FormatRecipe(spec, kMaxValuesInPlan) : generator.recipe();
    }

    const absl::StatusOr<uint64_t> byte_size = CountBytes(spec.shape, spec.dtype.size());
    if (!byte_size.ok()) return Describe(entries_[i], byte_size.status());
    plan.byte_size += *byte_size;
    if (plan.byte_size > uint64_t{std::numeric_limits<int64_t>::max()}) {
      return Invalid("tensors hold 2^63 bytes or more in all; make them smaller");
    }
    const uint64_t row_count = spec.shape.empty() ? 1 : spec.shape.front();
    plan.tensors.push_back({name, std::move(recipe), generator, *byte_size, row_count});
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const ResolvedPlan>> PlanBuilder::Finish() && {
  ResolvedPlan& plan = *plan_;
  if (entries_.empty()) {
    return Invalid(R"(tensors is empty; give names and recipes, as in {"x": "float32[100,8]"})");
  }
  TW_RETURN_IF_ERROR(CheckShardSize(plan));
  TW_ASSIGN_OR_RETURN(plan.dims, Dims::Resolve(plan.options.dims));
  TW_RETURN_IF_ERROR(IndexNames());
  TW_RETURN_IF_ERROR(Compile());
  TW_ASSIGN_OR_RETURN(plan.version, ChooseVersion(plan));
  TW_RETURN_IF_ERROR(ListByName());
  plan.dataset_status = CutIntoShards(plan);
  if (plan.options.format) TW_RETURN_IF_ERROR(plan.dataset_status);
  return std::move(plan_);
}

}  // namespace tensorwell::internal

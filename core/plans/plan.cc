#include "tensorwell/core/plans/plan.h"

#include <algorithm>
#include <set>
#include <utility>

#include "tensorwell/core/base/text.h"
#include "tensorwell/core/files/internal/posix.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/json_string.h"
#include "tensorwell/core/plans/internal/plan_builder.h"
#include "tensorwell/core/plans/internal/resolved_plan.h"
#include "tensorwell/core/plans/internal/sharding.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

// A recipe with large parameter tensors named by their digests.
std::string BriefRecipe(const PlannedTensor& tensor) {
  return JsonString(FormatRecipe(tensor.generator.spec(), /*elide_above=*/16));
}

absl::StatusOr<DatasetFormat> ParseDatasetFormat(std::string_view text) {
  std::string_view name = internal::Trim(text);
  if (name.starts_with('.')) name.remove_prefix(1);
  for (const DatasetFormat format :
       {DatasetFormat::kNpy, DatasetFormat::kSafetensors, DatasetFormat::kCheckpoint}) {
    if (internal::SameName(name, DatasetFormatName(format))) return format;
  }
  return Invalid(R"(format is %s; use "npy", "safetensors" or "checkpoint")", Quote(text));
}

}  // namespace

std::string_view DatasetFormatName(DatasetFormat format) {
  constexpr std::string_view kNames[] = {"npy", "safetensors", "checkpoint"};
  return kNames[static_cast<size_t>(format)];
}

absl::Status PlanOptions::Set(std::string_view key, std::string_view text) {
  if (key == "seed") {
    TW_ASSIGN_OR_RETURN(seed, ParseUint64(key, text));
  } else if (key == "format") {
    TW_ASSIGN_OR_RETURN(format, ParseDatasetFormat(text));
  } else if (key == "shard_bytes") {
    TW_ASSIGN_OR_RETURN(shard_bytes, ParseByteCount(key, text));
  } else if (key == "rows_per_shard") {
    TW_ASSIGN_OR_RETURN(rows_per_shard, ParseUint64(key, text));
  } else if (key == "format_version") {
    TW_ASSIGN_OR_RETURN(format_version, ParseUint64(key, text));
  } else {
    return Invalid(
        "key %s is unknown; use seed, format, shard_bytes, rows_per_shard or format_version",
        Quote(key));
  }
  return absl::OkStatus();
}

Plan::Plan(std::shared_ptr<const internal::ResolvedPlan> state) : state_(std::move(state)) {}

absl::StatusOr<Plan> Plan::Create(std::vector<PlanEntry> entries, const PlanOptions& options,
                                  const TensorLoader& loader) {
  internal::PlanBuilder builder(options, loader);
  for (PlanEntry& entry : entries) builder.Add(std::move(entry));
  entries = std::vector<PlanEntry>();  // The generators can then reuse its memory.
  TW_ASSIGN_OR_RETURN(auto resolved, std::move(builder).Finish());
  return Plan(std::move(resolved));
}

absl::StatusOr<Plan> Plan::Load(const std::filesystem::path& path) {
  TW_ASSIGN_OR_RETURN(const std::string text, ReadWholeFile(path, kMaxPlanBytes));
  absl::StatusOr<Plan> plan = Parse(text, LoaderBeside(path));
  if (!plan.ok()) return Annotate(plan.status(), "plan " + internal::QuotePath(path));
  return plan;
}

absl::StatusOr<Plan> Plan::WithDims(std::span<const Dim> changes) const {
  if (changes.empty()) return *this;
  if (dims().empty()) {
    return Invalid(
        "dim %s cannot be changed, for the plan has no dims. The plan that a dataset stores has "
        "only numbers; give the plan that it was made from",
        Quote(changes.front().name));
  }
  PlanOptions new_options = options();
  std::set<size_t> changed;
  for (const Dim& change : changes) {
    TW_ASSIGN_OR_RETURN(const size_t place, state_->dims.Find(change.name));
    if (!changed.insert(place).second) {
      return Invalid("dim %s is repeated; give it once", change.name);
    }
    new_options.dims[place] = change;
  }
  internal::PlanBuilder builder(new_options, {}, state_->files);
  for (size_t i = 0; i < generators().size(); ++i) {
    const auto& [name, generator] = generators()[i];
    const internal::TensorText& text = state_->texts[i];
    builder.Add(text.recipe.empty() ? PlanEntry{name, generator} : PlanEntry{name, text.recipe},
                text.warnings);
  }
  TW_ASSIGN_OR_RETURN(auto resolved, std::move(builder).Finish());
  return Plan(std::move(resolved));
}

const PlanOptions& Plan::options() const { return state_->options; }
std::span<const DimValue> Plan::dims() const { return state_->dims.values(); }
std::span<const NamedGenerator> Plan::generators() const { return state_->generators; }
absl::Status Plan::CheckDataset() const { return state_->dataset_status; }
uint64_t Plan::seed() const { return options().seed; }
uint64_t Plan::format_version() const { return state_->version; }
uint64_t Plan::shard_bytes() const { return state_->shard_bytes(); }
uint64_t Plan::byte_size() const { return state_->byte_size; }
uint64_t Plan::shard_count() const { return state_->shard_count; }
std::span<const PlannedTensor> Plan::tensors() const { return state_->tensors; }
Shard Plan::shard(uint64_t index) const { return internal::ShardAt(*state_, index); }

std::string Plan::DifferenceFrom(const Plan& other) const {
  if (seed() != other.seed()) return FormatText("seed is %d, not %d", other.seed(), seed());
  if (state_->format != other.state_->format) {
    return FormatText("format is %s, not %s", DatasetFormatName(other.state_->format),
                      DatasetFormatName(state_->format));
  }
  if (const auto own = state_->cut(), given = other.state_->cut(); own != given) {
    return own.first == given.first
               ? FormatText("%s is %d, not %d", given.first, given.second, own.second)
               : FormatText("%s is %d, in place of a %s of %d", given.first, given.second,
                            own.first, own.second);
  }
  if (options().format_version && other.options().format_version &&
      format_version() != other.format_version()) {
    return FormatText("format_version is %d, not %d", other.format_version(), format_version());
  }
  const auto [mine, theirs] = std::ranges::mismatch(
      state_->tensors, other.state_->tensors, [](const PlannedTensor& a, const PlannedTensor& b) {
        return a.name == b.name && FormatRecipe(a.generator.spec(), /*elide_above=*/0) ==
                                       FormatRecipe(b.generator.spec(), /*elide_above=*/0);
      });
  const bool mine_ended = mine == state_->tensors.end();
  const bool theirs_ended = theirs == other.state_->tensors.end();
  if (mine_ended && theirs_ended) return "";
  if (mine_ended || (!theirs_ended && theirs->name < mine->name)) {
    return FormatText("tensor %s is added", Quote(theirs->name));
  }
  if (theirs_ended || mine->name < theirs->name) {
    return FormatText("tensor %s is left out", Quote(mine->name));
  }
  return FormatText("tensor %s is %s, not %s", Quote(mine->name), BriefRecipe(*theirs),
                    BriefRecipe(*mine));
}

}  // namespace tensorwell

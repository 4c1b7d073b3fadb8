// The input is a dataset plan.

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "tensorwell/core/datasets/share.h"
#include "tensorwell/core/plans/internal/sharding.h"
#include "tensorwell/core/plans/plan.h"
#include "tensorwell/tests/fuzz/checks.h"

namespace tensorwell::fuzz {
namespace {

void CheckStaysInside(const Shard& shard) {
  const std::filesystem::path path = shard.path;
  Require(path.is_relative() && path == path.lexically_normal() && *path.begin() != ".." &&
              shard.path.find('\0') == std::string::npos,
          "a shard stays inside the dataset's folder", shard.path);
}

void CheckShards(const Plan& plan, const PlannedTensor& tensor) {
  const Shard first = plan.shard(tensor.first_shard);
  const Shard last = plan.shard(tensor.first_shard + tensor.shard_count - 1);
  CheckStaysInside(first);
  CheckStaysInside(last);
  Require(internal::FindShard(plan.resolved(), last.path) ==
              tensor.first_shard + tensor.shard_count - 1,
          "a shard is found by its name", last.path);
  if (plan.options().format == DatasetFormat::kCheckpoint) return;
  Require(first.first_row == 0 && last.first_row + last.row_count == tensor.row_count,
          "shards cover every row", tensor.stored_recipe);
  Require(first.path.size() == last.path.size() && first.path <= last.path,
          "shards' names sort in order", last.path);
  Require(Must(tensor.generator.Open(last.window), "a shard is a valid window").byte_size() ==
              last.byte_size,
          "a shard has its window's size", tensor.stored_recipe);
}

// Both are refused, or both make the same tensors.
bool AreAlike(const absl::StatusOr<Plan>& a, const absl::StatusOr<Plan>& b) {
  return Accepted(a) == Accepted(b) && (!a.ok() || a->DifferenceFrom(*b).empty());
}

void CheckTypedForm(const Plan& plan, const std::string& typed) {
  const Plan again = Must(Plan::Parse(typed), "a printed plan parses");
  Require(again.DifferenceFrom(plan).empty() && std::ranges::equal(again.dims(), plan.dims()) &&
              again.ToTypedJson() == typed,
          "a printed plan reads back the same", typed);
  Require(AreAlike(plan.WithSeed(plan.seed()), plan), "its own seed changes nothing", typed);
  Require(AreAlike(plan.WithSeed(plan.seed() + 1), again.WithSeed(plan.seed() + 1)),
          "a printed plan takes a seed as the plan does", typed);
  if (plan.dims().empty()) return;

  std::vector<Dim> values;
  for (const auto& [name, value] : plan.dims()) values.push_back({name, std::to_string(value)});
  Require(AreAlike(plan.WithDims(values), plan), "the dims' own values change nothing", typed);
  values = {{values.front().name, "3"}};
  Require(AreAlike(plan.WithDims(values), again.WithDims(values)),
          "a printed plan takes dims as the plan does", typed);
}

}  // namespace

void Check(std::string_view input) {
  const absl::StatusOr<Plan> plan = Plan::Parse(input);
  if (!Accepted(plan)) return;

  const std::string typed = plan->ToTypedJson();
  CheckTypedForm(*plan, typed);
  if (!Accepted(plan->CheckDataset())) {
    Require(plan->shard_count() == 0, "a plan that is no dataset has no shards", typed);
    return;
  }

  const std::string stored = plan->ToJson();
  const Plan again = Must(Plan::Parse(stored), "a stored plan parses");
  Require(again.DifferenceFrom(*plan).empty() && again.ToJson() == stored,
          "a stored plan reads back the same", stored);
  Require(again.dims().empty(), "a stored plan has no dims", stored);
  Require(again.Warnings() == plan->Warnings(), "a stored plan keeps its warnings", stored);

  for (const PlannedTensor& tensor : plan->tensors()) CheckShards(*plan, tensor);

  constexpr uint64_t kWorkers = 3;
  ShareSize total;
  for (uint64_t worker = 0; worker < kWorkers; ++worker) {
    const ShareSize share = MeasureShare(*plan, Share::OfWorker(worker, kWorkers));
    total.shard_count += share.shard_count;
    total.byte_size += share.byte_size;
  }
  Require(total.shard_count == plan->shard_count() && total.byte_size == plan->byte_size(),
          "workers' shares add up to the plan", stored);
}

}  // namespace tensorwell::fuzz

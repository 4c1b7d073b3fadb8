#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/plans/plan.h"

namespace tensorwell::internal {

struct ResolvedPlan {
  PlanOptions options;
  DatasetFormat format = DatasetFormat::kNpy;
  uint64_t version = 1;
  absl::Status dataset_status;  // If it is not OK, the tensors are not cut.
  std::vector<NamedGenerator> generators;

  // Sorted. A `recipe` that has a parameter file is empty until SpellRecipes(), so read
  // StoredRecipe() instead.
  mutable std::vector<PlannedTensor> tensors;
  std::vector<std::string> recipes_with_files;  // For each of `tensors`; most are empty.
  mutable std::once_flag spelt;

  uint64_t shard_count = 0;
  uint64_t byte_size = 0;
  std::vector<std::string> warnings;  // Of its recipes' text.

  bool is_checkpoint() const { return format == DatasetFormat::kCheckpoint; }
  FileFormat file_format() const {
    return format == DatasetFormat::kNpy ? FileFormat::kNpy : FileFormat::kSafetensors;
  }

  // As the stored plan and the shards' headers have it.
  const std::string& StoredRecipe(const PlannedTensor& tensor) const;

  void SpellRecipes() const;
};

// Whether a compiled spec's stream was spelt out from its seed, and so must follow a new one.
bool TakesStreamFromSeed(const Spec& spec);

// Gathers a plan's tensors, and then cuts them.
class PlanBuilder {
 public:
  PlanBuilder(const PlanOptions& options, TensorLoader loader);

  absl::Status Add(PlanEntry entry);
  absl::Status AddWithPlansSeed(const std::string& name, Spec spec);

  // Headers repeat a stored recipe's text, however a later release would print it.
  absl::Status AddStored(const std::string& name, const std::string& recipe);

  absl::StatusOr<std::shared_ptr<const ResolvedPlan>> Finish() &&;

 private:
  absl::StatusOr<Generator> Compile(PlanEntry& entry);
  absl::StatusOr<Generator> CompileWithFiles(Spec spec);

  std::shared_ptr<ResolvedPlan> plan_;
  TensorLoader loader_;
  std::vector<std::string> stored_recipes_;  // For each generator; empty unless it was stored.
};

}  // namespace tensorwell::internal

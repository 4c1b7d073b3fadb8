#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/files/format.h"
#include "tensorwell/core/plans/plan.h"

namespace tensorwell::internal {

// The state behind a Plan.
struct ResolvedPlan {
  PlanOptions options;  // As given. The next two have their defaults applied.
  DatasetFormat format = DatasetFormat::kNpy;
  uint64_t version = 1;
  absl::Status dataset_status;             // If it is not OK, the tensors are not cut into shards.
  std::vector<NamedGenerator> generators;  // In the order given.
  std::vector<PlannedTensor> tensors;      // Sorted by name.
  uint64_t shard_count = 0;
  uint64_t byte_size = 0;
  std::vector<std::string> warnings;  // About the text of its recipes.

  bool is_checkpoint() const { return format == DatasetFormat::kCheckpoint; }
  FileFormat file_format() const {
    return format == DatasetFormat::kNpy ? FileFormat::kNpy : FileFormat::kSafetensors;
  }
};

// Whether the spec's profile derives its stream from its seed. Compiling has then filled the stream
// in, and it must be derived again when the seed changes.
bool TakesStreamFromSeed(const Spec& spec);

// Compiles a plan's tensors one by one, and then cuts them into shards.
class PlanBuilder {
 public:
  PlanBuilder(const PlanOptions& options, TensorLoader loader);

  absl::Status Add(PlanEntry entry);

  // Adds a compiled spec, with the plan's seed in place of its own.
  absl::Status AddWithPlansSeed(const std::string& name, Spec spec);

  // Adds a recipe from a stored plan, and keeps its exact text. Shards' headers repeat that text,
  // so it must not change even if this release would print the recipe differently.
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

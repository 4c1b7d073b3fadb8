#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "tensorwell/core/files/format.h"
#include "tensorwell/core/plans/internal/dims.h"
#include "tensorwell/core/plans/internal/parameter_files.h"
#include "tensorwell/core/plans/plan.h"

namespace tensorwell::internal {

// What a plan keeps of the text that a tensor was given as.
struct TensorText {
  std::string recipe = {};      // Empty unless one of the next two is set, which a spec cannot say.
  bool has_references = false;  // To dims, or as `$name`.
  bool lacks_distribution = false;
  std::vector<std::string> warnings = {};
};

// The state behind a Plan.
struct ResolvedPlan {
  PlanOptions options;  // As given. The next two have their defaults applied.
  DatasetFormat format = DatasetFormat::kNpy;
  uint64_t version = 1;
  absl::Status dataset_status;             // If it is not OK, the tensors are not cut into shards.
  std::vector<NamedGenerator> generators;  // In the order given.
  std::vector<TensorText> texts;           // In the same order.
  std::vector<PlannedTensor> tensors;      // Sorted by name.
  uint64_t shard_count = 0;
  uint64_t byte_size = 0;
  Dims dims;
  LoadedFiles files;  // Those that its recipes name.

  uint64_t shard_bytes() const {
    return options.rows_per_shard ? 0 : options.shard_bytes.value_or(kDefaultShardBytes);
  }
  // The key that sizes the shards, and its value.
  std::pair<std::string_view, uint64_t> cut() const {
    if (options.rows_per_shard) return {"rows_per_shard", *options.rows_per_shard};
    return {"shard_bytes", shard_bytes()};
  }
  bool is_checkpoint() const { return format == DatasetFormat::kCheckpoint; }
  FileFormat file_format() const {
    return format == DatasetFormat::kNpy ? FileFormat::kNpy : FileFormat::kSafetensors;
  }
};

// Whether the spec's profile derives its stream from its seed. Compiling has then filled the stream
// in, and it must be derived again when the seed changes.
inline bool TakesStreamFromSeed(const Spec& spec) {
  const Value* words = spec.profile ? spec.profile->Find("state_words") : nullptr;
  return words != nullptr && *words == Value(Number(2));
}

}  // namespace tensorwell::internal

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/plans/internal/resolved_plan.h"
#include "tensorwell/core/plans/internal/sharding.h"

// A dataset's files, as names and bytes. Each format version fixes these rules for ever.
namespace tensorwell::internal {

// A file that the plan calls for. It holds `header`, then `literal`, then the data of `pieces`.
struct PlannedFile {
  std::string path;
  std::string header;
  std::span<const std::byte> literal = {};
  std::vector<Piece> pieces = {};
  uint64_t piece_bytes = 0;

  uint64_t size() const { return header.size() + literal.size() + piece_bytes; }
};

absl::StatusOr<PlannedFile> ShardFile(const ResolvedPlan& plan, uint64_t index);

// Gives ShardFile's sizes. Asked in order, it encodes only a few headers of each tensor.
class ShardSizes {
 public:
  explicit ShardSizes(const ResolvedPlan& plan) : plan_(plan) {}

  absl::StatusOr<uint64_t> OfFile(const Shard& shard, uint64_t index);

 private:
  // All that a header's length depends on: the tensor, the rows, and the digits of its window.
  using Key = std::tuple<const PlannedTensor*, uint64_t, size_t, size_t>;

  const ResolvedPlan& plan_;
  Key key_;
  uint64_t size_ = 0;
};

// What the header says of a shard that is cut by rows.
TensorInfo DescribeRows(const ResolvedPlan& plan, const Piece& piece);

// All of the plan as one .safetensors file, with no path.
absl::StatusOr<PlannedFile> WholePlanFile(const ResolvedPlan& plan);

// The large parameter tensors, which are stored before the plan.
std::vector<PlannedFile> ParameterFiles(const ResolvedPlan& plan);

// The parameter files and a checkpoint's index. They belong to the share that has shard 0.
std::vector<PlannedFile> SideFiles(const ResolvedPlan& plan);

// The names of the dataset's folders.
std::vector<std::string> TensorFolders(const ResolvedPlan& plan);

// Whether a person or a loader could take the file for one of this dataset's shards.
bool LooksLikeAShard(const ResolvedPlan& plan, std::string_view path);

}  // namespace tensorwell::internal

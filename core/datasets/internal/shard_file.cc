#include "tensorwell/core/datasets/internal/shard_file.h"

#include <system_error>

#include "tensorwell/core/files/internal/posix.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

// A longer recipe has large parameter tensors. The stored plan keeps it, rather than every shard.
constexpr size_t kMaxShardRecipeBytes = size_t{1} << 20;

}  // namespace

TensorInfo DescribeShard(const Shard& shard) {
  const PlannedTensor& tensor = *shard.tensor;
  TensorInfo info{tensor.generator.spec().dtype, WindowShape(shard.window), tensor.name};
  if (tensor.recipe.size() <= kMaxShardRecipeBytes) info.recipe = tensor.recipe;
  if (!shard.window.empty()) {
    info.window = absl::StrFormat("%d:%d", shard.first_row, shard.first_row + shard.row_count);
  }
  return info;
}

absl::Status CheckTensorFolder(const std::filesystem::path& folder) {
  std::error_code ignored;
  if (!std::filesystem::is_symlink(folder, ignored)) return absl::OkStatus();
  return Invalid("%s is a symbolic link, and could lead outside the dataset; make it a folder",
                 QuotePath(folder));
}

}  // namespace tensorwell::internal

#include "tensorwell/core/datasets/internal/layout.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "tensorwell/core/files/npy.h"
#include "tensorwell/core/files/safetensors.h"
#include "tensorwell/core/json_string.h"
#include "tensorwell/core/plans/internal/parameter_files.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

// A longer recipe has parameter tensors. The stored plan keeps it, rather than every shard.
constexpr size_t kMaxShardRecipeBytes = size_t{1} << 20;
constexpr std::string_view kIndexName = "model.safetensors.index.json";

using RecipeGetter = std::function<std::string(const PlannedTensor&)>;

absl::StatusOr<PlannedFile> FileOfWholeTensors(std::span<const PlannedTensor> tensors,
                                               const RecipeGetter& recipe_of) {
  PlannedFile file;
  for (const PlannedTensor& tensor : tensors) {
    file.pieces.push_back(RowsOf(tensor, 0, tensor.row_count));
    file.piece_bytes += tensor.byte_size;
  }
  // The format allows no gaps, and loaders that map the file need each tensor aligned.
  std::ranges::sort(file.pieces, {}, [](const Piece& piece) {
    return std::pair(SIZE_MAX - piece.tensor->generator.spec().dtype.size(), piece.tensor);
  });
  std::vector<TensorInfo> infos;
  for (const Piece& piece : file.pieces) {
    const Spec& spec = piece.tensor->generator.spec();
    infos.push_back({spec.dtype, spec.shape, piece.tensor->name, recipe_of(*piece.tensor)});
  }
  TW_ASSIGN_OR_RETURN(file.header, EncodeSafetensorsHeaderOfAll(infos));
  return file;
}

std::string HeaderRecipe(const PlannedTensor& tensor) {
  return tensor.stored_recipe.size() <= kMaxShardRecipeBytes ? tensor.stored_recipe : "";
}

PlannedFile IndexFile(const ResolvedPlan& plan) {
  std::string json = FormatText(
      "{\n  \"metadata\": {\n    \"total_size\": %d\n  },\n  \"weight_map\": {", plan.byte_size);
  const char* separator = "";
  for (const PlannedTensor& tensor : plan.tensors) {
    AppendText(&json, "%s\n    %s: \"%s\"", std::exchange(separator, ","), JsonString(tensor.name),
               ShardPath(plan, tensor.first_shard));
  }
  return {std::string(kIndexName), json + "\n  }\n}\n"};
}

}  // namespace

TensorInfo DescribeRows(const ResolvedPlan& plan, const Piece& piece) {
  const PlannedTensor& tensor = *piece.tensor;
  TensorInfo info{.dtype = tensor.generator.spec().dtype,
                  .shape = WindowShape(piece.window),
                  .name = tensor.name,
                  .names_framework = plan.version > 1};
  if (plan.format != DatasetFormat::kNpy) info.recipe = HeaderRecipe(tensor);
  if (!piece.window.empty()) {
    const int64_t first_row = piece.window.front().start.value_or(0);
    info.window = FormatText("%d:%d", first_row, first_row + info.shape.front());
  }
  return info;
}

absl::StatusOr<PlannedFile> ShardFile(const ResolvedPlan& plan, uint64_t index) {
  Shard shard = ShardAt(plan, index);
  PlannedFile file;
  if (plan.is_checkpoint()) {
    TW_ASSIGN_OR_RETURN(file, FileOfWholeTensors(TensorsIn(plan, index), HeaderRecipe));
  } else {
    file.pieces = {{shard.tensor, shard.range, std::move(shard.window), shard.byte_size}};
    file.piece_bytes = shard.byte_size;
    TW_ASSIGN_OR_RETURN(file.header,
                        EncodeHeader(plan.file_format(), DescribeRows(plan, file.pieces.front())));
  }
  file.path = std::move(shard.path);
  return file;
}

absl::StatusOr<uint64_t> ShardSizes::OfFile(const Shard& shard, uint64_t index) {
  const Key key(shard.tensor, shard.row_count, std::to_string(shard.first_row).size(),
                std::to_string(shard.first_row + shard.row_count).size());
  if (key == key_) return size_;
  TW_ASSIGN_OR_RETURN(const PlannedFile file, ShardFile(plan_, index));
  key_ = key;
  size_ = file.size();
  return size_;
}

absl::StatusOr<PlannedFile> WholePlanFile(const ResolvedPlan& plan) {
  return FileOfWholeTensors(plan.tensors, [](const PlannedTensor& tensor) {
    return DescribeWindow(tensor.generator.spec(), {}).recipe;
  });
}

std::vector<PlannedFile> ParameterFiles(const ResolvedPlan& plan) {
  std::vector<PlannedFile> files;
  if (plan.version == 1) return files;
  std::set<std::string> names;
  for (const PlannedTensor& tensor : plan.tensors) {
    for (const ParameterTensor& parameter : LargeParameters(tensor.generator.spec())) {
      const std::string name = ParameterFileName(parameter.sha256());
      if (!names.insert(name).second) continue;
      files.push_back(
          {name, EncodeNpyHeader("'<f8'", parameter.shape()), std::as_bytes(parameter.values())});
    }
  }
  return files;
}

std::vector<PlannedFile> SideFiles(const ResolvedPlan& plan) {
  std::vector<PlannedFile> files = ParameterFiles(plan);
  if (plan.is_checkpoint() && plan.shard_count > 1) files.push_back(IndexFile(plan));
  return files;
}

std::vector<std::string> TensorFolders(const ResolvedPlan& plan) {
  std::vector<std::string> names;
  if (plan.is_checkpoint()) return names;
  for (const PlannedTensor& tensor : plan.tensors) names.push_back(tensor.name);
  return names;
}

bool LooksLikeAShard(const ResolvedPlan& plan, std::string_view path) {
  const auto depth = std::ranges::count(path, '/');
  const std::filesystem::path file(path);
  const std::optional<FileFormat> format = FormatForExtension(file.extension().native());
  // Some loaders take every .safetensors file of a model's folder.
  if (plan.is_checkpoint())
    return depth == 0 && (format == plan.file_format() || path == kIndexName);
  if (depth > 1 || !format) return false;
  return std::ranges::all_of(file.stem().string(), absl::ascii_isdigit) ||
         (format == plan.file_format() && FindTensorOfFolder(plan, path) != nullptr);
}

}  // namespace tensorwell::internal

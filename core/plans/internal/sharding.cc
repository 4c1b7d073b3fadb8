#include "tensorwell/core/plans/internal/sharding.h"

#include <algorithm>
#include <charconv>
#include <functional>
#include <utility>

#include "absl/strings/ascii.h"
#include "tensorwell/core/files/safetensors.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

constexpr size_t kMaxFolderNameBytes = 255;
constexpr size_t kMinShardDigits = 5;
constexpr std::string_view kNumberedPrefix = "model-";

// A name is one component of a path, here and on any system that the dataset is copied to.
absl::Status CheckFolderName(const std::string& name) {
  if (name == "." || name == ".." || name.size() > kMaxFolderNameBytes) {
    return Invalid("its name cannot be a folder's; give one of 1 to %d bytes, other than . and ..",
                   kMaxFolderNameBytes);
  }
  if (name.find_first_of("/\\") != std::string::npos ||
      std::ranges::any_of(name, absl::ascii_iscntrl)) {
    return Invalid(
        R"(its name is its folder's, and cannot hold /, \ or a control character; use . or _, or )"
        R"(set "format": "checkpoint")");
  }
  if (absl::AsciiStrToLower(name) == kStoredPlanName) {
    return Invalid("its name is the stored plan's; choose another");
  }
  return absl::OkStatus();
}

absl::Status CheckHolds(const ResolvedPlan& plan, const PlannedTensor& tensor) {
  const Spec& spec = tensor.generator.spec();
  if (!plan.is_checkpoint()) TW_RETURN_IF_ERROR(CheckFolderName(tensor.name));
  if (!CheckFormatHolds(plan.file_format(), spec.dtype).ok()) {
    const bool could_pack = spec.dtype.row().bits == 4 && !spec.dtype.is_packed();
    return Invalid(R"(format "%s" cannot hold dtype %s; set "format": "%s"%s)",
                   DatasetFormatName(plan.format), spec.dtype.name(),
                   plan.format == DatasetFormat::kNpy ? "safetensors" : "npy",
                   could_pack ? ", or pack it as " + spec.dtype.name() + "_x2" : "");
  }
  return plan.is_checkpoint() ? CheckSafetensorsHolds({spec.dtype, spec.shape, tensor.name})
                              : absl::OkStatus();
}

// It is 0 only for a tensor with no rows.
uint64_t RowsPerShard(const ResolvedPlan& plan, const PlannedTensor& tensor) {
  if (plan.options.rows_per_shard) return std::min(*plan.options.rows_per_shard, tensor.row_count);
  if (plan.is_checkpoint() || tensor.byte_size == 0) return tensor.row_count;
  const uint64_t row_bytes = tensor.byte_size / tensor.row_count;
  return std::clamp<uint64_t>(plan.shard_bytes() / row_bytes, 1, tensor.row_count);
}

uint64_t CountShards(const ResolvedPlan& plan, const PlannedTensor& tensor) {
  return tensor.row_count == 0 ? 1 : (tensor.row_count - 1) / RowsPerShard(plan, tensor) + 1;
}

void NumberInOrder(ResolvedPlan& plan) {
  for (PlannedTensor& tensor : plan.tensors) {
    tensor.first_shard = plan.shard_count;
    plan.shard_count += tensor.shard_count;
  }
}

void PackWhole(ResolvedPlan& plan) {
  uint64_t filled = 0;
  for (PlannedTensor& tensor : plan.tensors) {
    const bool overflows =
        filled > 0 && tensor.byte_size > 0 && filled + tensor.byte_size > plan.shard_bytes();
    if (plan.shard_count == 0 || overflows) {
      ++plan.shard_count;
      filled = 0;
    }
    tensor.first_shard = plan.shard_count - 1;
    filled += tensor.byte_size;
  }
}

// The number that `text` starts with, or 0. The caller then checks the whole name.
uint64_t LeadingNumber(std::string_view text) {
  uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

}  // namespace

std::span<const PlannedTensor> TensorsIn(const ResolvedPlan& plan, uint64_t index) {
  if (plan.is_checkpoint()) {
    return std::ranges::equal_range(plan.tensors, index, {}, &PlannedTensor::first_shard);
  }
  return {std::ranges::upper_bound(plan.tensors, index, {}, &PlannedTensor::first_shard) - 1, 1};
}

Piece RowsOf(const PlannedTensor& tensor, uint64_t first_row, uint64_t row_count) {
  const uint64_t rows = std::max<uint64_t>(tensor.row_count, 1);
  const uint64_t row_elements = tensor.generator.element_count() / rows;
  Piece piece{.tensor = &tensor,
              .range = {first_row * row_elements, row_count * row_elements},
              .byte_size = row_count * (tensor.byte_size / rows)};
  for (const int64_t size : tensor.generator.spec().shape) piece.window.push_back({0, size});
  if (!piece.window.empty()) piece.window.front() = {first_row, row_count};
  return piece;
}

uint64_t FullShardBytes(const PlannedTensor& tensor) {
  return tensor.byte_size / std::max<uint64_t>(tensor.row_count, 1) * tensor.rows_per_shard;
}

absl::Status CheckFormatVersion(uint64_t version) {
  if (version >= 1 && version <= kDatasetFormatVersion) return absl::OkStatus();
  return absl::UnimplementedError(
      FormatText("format_version is %d, but this release has only 1 to %d; upgrade tensorwell",
                 version, kDatasetFormatVersion));
}

absl::Status CheckShardSize(const ResolvedPlan& plan) {
  const PlanOptions& options = plan.options;
  if (options.shard_bytes == 0) {
    return Invalid(R"(shard_bytes is 0; give a size, such as "256MiB")");
  }
  if (!options.rows_per_shard) return absl::OkStatus();
  if (options.shard_bytes)
    return Invalid("shard_bytes and rows_per_shard are both given; give one");
  if (options.rows_per_shard == 0) return Invalid("rows_per_shard is 0; give 1 or more");
  if (!plan.is_checkpoint()) return absl::OkStatus();
  return Invalid(
      R"(rows_per_shard cuts tensors, which format "checkpoint" keeps whole; give shard_bytes)");
}

absl::Status CutIntoShards(ResolvedPlan& plan) {
  uint64_t shard_count = 0;
  for (const PlannedTensor& tensor : plan.tensors) {
    if (const absl::Status status = CheckHolds(plan, tensor); !status.ok()) {
      return Annotate(status, "tensor " + Quote(tensor.name));
    }
    // The plan's size does not bound this, since rows may be empty.
    shard_count += CountShards(plan, tensor);
    if (shard_count > INT64_MAX) return Invalid("there are 2^63 shards or more; make them larger");
  }
  for (PlannedTensor& tensor : plan.tensors) {
    tensor.rows_per_shard = RowsPerShard(plan, tensor);
    tensor.shard_count = CountShards(plan, tensor);
  }
  plan.is_checkpoint() ? PackWhole(plan) : NumberInOrder(plan);
  return absl::OkStatus();
}

std::string ShardPath(const ResolvedPlan& plan, uint64_t index) {
  if (!plan.is_checkpoint()) {
    const PlannedTensor& tensor = TensorsIn(plan, index).front();
    const size_t digits = std::max(kMinShardDigits, std::to_string(tensor.shard_count - 1).size());
    return FormatText("%s/%0*d.%s", tensor.name, static_cast<int>(digits),
                      index - tensor.first_shard, FormatExtension(plan.file_format()));
  }
  if (plan.shard_count == 1) return "model.safetensors";
  const size_t digits = std::max(kMinShardDigits, std::to_string(plan.shard_count).size());
  return FormatText("%s%0*d-of-%05d.safetensors", kNumberedPrefix, static_cast<int>(digits),
                    index + 1, plan.shard_count);
}

Shard ShardAt(const ResolvedPlan& plan, uint64_t index) {
  const std::span<const PlannedTensor> tensors = TensorsIn(plan, index);
  const PlannedTensor& tensor = tensors.front();
  const uint64_t first_row = (index - tensor.first_shard) * tensor.rows_per_shard;
  const uint64_t row_count = std::min(tensor.rows_per_shard, tensor.row_count - first_row);
  Piece piece = RowsOf(tensor, first_row, row_count);
  for (const PlannedTensor& other : tensors.subspan(1)) piece.byte_size += other.byte_size;
  return {&tensor,     ShardPath(plan, index), first_row, row_count, piece.byte_size,
          piece.range, std::move(piece.window)};
}

const PlannedTensor* FindTensor(const ResolvedPlan& plan, std::string_view name) {
  const auto found =
      std::ranges::lower_bound(plan.tensors, name, std::less(), &PlannedTensor::name);
  return found != plan.tensors.end() && found->name == name ? &*found : nullptr;
}

const PlannedTensor* FindTensorOfFolder(const ResolvedPlan& plan, std::string_view path) {
  const size_t slash = path.find('/');
  if (plan.is_checkpoint() || slash == std::string_view::npos) return nullptr;
  return FindTensor(plan, path.substr(0, slash));
}

std::optional<uint64_t> FindShard(const ResolvedPlan& plan, std::string_view path) {
  uint64_t index = 0;
  if (plan.is_checkpoint()) {
    if (path.starts_with(kNumberedPrefix)) {
      index = LeadingNumber(path.substr(kNumberedPrefix.size())) - 1;
    }
  } else if (const PlannedTensor* tensor = FindTensorOfFolder(plan, path)) {
    index = tensor->first_shard + LeadingNumber(path.substr(tensor->name.size() + 1));
  }
  if (index >= plan.shard_count || ShardPath(plan, index) != path) {
    return std::nullopt;
  }
  return index;
}

}  // namespace tensorwell::internal

#include "tensorwell/core/datasets/internal/plan_reader.h"

#include <algorithm>
#include <initializer_list>
#include <limits>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "tensorwell/core/datasets/internal/plan_json.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

constexpr size_t kMaxFolderNameBytes = 255;

const JsonValue* Find(const JsonValue& object, std::string_view key) {
  const auto found = std::ranges::find(object.members, key, &JsonValue::key);
  return found == object.members.end() ? nullptr : &*found;
}

std::string Show(const JsonValue& value) {
  return value.kind == JsonValue::kString ? Quote(value.text) : value.text;
}

absl::Status CheckKeys(const JsonValue& object, std::initializer_list<std::string_view> known) {
  for (const JsonValue& member : object.members) {
    if (std::ranges::find(known, member.key) != known.end()) continue;
    std::string keys;
    for (const std::string_view key : known) keys += (keys.empty() ? "" : ", ") + Quote(key);
    return Invalid("key %s is unknown; the keys are %s", Quote(member.key), keys);
  }
  return absl::OkStatus();
}

// A number, with or without quotes, or `fallback` if `object` lacks the key.
absl::StatusOr<uint64_t> NumberAt(const JsonValue& object, std::string_view key, uint64_t fallback,
                                  decltype(&ParseUint64) parse = ParseUint64) {
  const JsonValue* value = Find(object, key);
  if (value == nullptr) return fallback;
  if (value->kind != JsonValue::kNumber && value->kind != JsonValue::kString) {
    return Invalid("%s is %s; give a whole number", key, Show(*value));
  }
  return parse(key, value->text);
}

absl::StatusOr<FileFormat> ReadFormat(const JsonValue& root) {
  const JsonValue* value = Find(root, "format");
  if (value == nullptr) return FileFormat::kNpy;
  const std::optional<FileFormat> format =
      FormatForExtension(std::string(absl::StripAsciiWhitespace(value->text)));
  if (format && format != FileFormat::kRaw) return *format;
  return Invalid(R"(format is %s; use "npy" or "safetensors")", Show(*value));
}

// A name is one component of a path, here and on any system that the dataset is copied to.
absl::Status CheckName(const std::string& name) {
  if (name.empty() || name == "." || name == ".." || name.size() > kMaxFolderNameBytes) {
    return Invalid("its name cannot be a folder's; give one of 1 to %d bytes, other than . and ..",
                   kMaxFolderNameBytes);
  }
  if (name.find_first_of("/\\") != std::string::npos ||
      std::ranges::any_of(name, absl::ascii_iscntrl)) {
    return Invalid(
        "its name is its folder's, and cannot hold /, \\ or a control character; use . or _");
  }
  if (absl::AsciiStrToLower(name) == kStoredPlanName) {
    return Invalid("its name is the stored plan's; choose another");
  }
  return absl::OkStatus();
}

absl::StatusOr<Spec> ResolveTypedRecipe(const JsonValue& entry, ResolvedPlan& plan,
                                        const TensorLoader& loader) {
  if (entry.kind != JsonValue::kString) {
    return Invalid(R"(it is %s; give a recipe, such as "float32[100,8] normal")", Show(entry));
  }
  TW_ASSIGN_OR_RETURN(SpecFields fields, ParseRecipeFields(entry.text, loader));
  if (!fields.dtype || !fields.shape) TW_RETURN_IF_ERROR(ParseRecipe(entry.text, loader).status());
  if (!fields.stream && !fields.name && !fields.engine && !fields.profile) fields.name = entry.key;
  for (const std::string& warning : fields.warnings) {
    plan.warnings.push_back(absl::StrFormat("tensor %s: %s", Quote(entry.key), warning));
  }
  return fields.Over({.seed = plan.seed});
}

// Format version 1 fixes this rule for ever.
absl::StatusOr<PlannedTensor> Cut(std::string name, Spec spec, const ResolvedPlan& plan) {
  TW_ASSIGN_OR_RETURN(const Generator generator, Generator::Create(std::move(spec)));
  const DType dtype = generator.spec().dtype;
  const Shape& shape = generator.spec().shape;
  if (!CheckFormatHolds(plan.format, dtype).ok()) {
    return Invalid(
        R"(format "%s" cannot hold dtype %s; set "format": "%s"%s)", FormatExtension(plan.format),
        dtype.name(), plan.format == FileFormat::kNpy ? "safetensors" : "npy",
        dtype.row().bits == 4 && !dtype.is_packed() ? ", or pack it as " + dtype.name() + "_x2"
                                                    : "");
  }
  PlannedTensor tensor{std::move(name), generator.recipe(), generator};
  TW_ASSIGN_OR_RETURN(tensor.byte_size, CountBytes(shape, dtype.size()));
  tensor.row_count = shape.empty() ? 1 : shape.front();
  tensor.rows_per_shard = tensor.row_count;
  tensor.shard_count = 1;
  if (tensor.byte_size > 0) {
    const uint64_t row_bytes = tensor.byte_size / tensor.row_count;
    tensor.rows_per_shard = std::clamp<uint64_t>(plan.shard_bytes / row_bytes, 1, tensor.row_count);
    tensor.shard_count = (tensor.row_count - 1) / tensor.rows_per_shard + 1;
  }
  return tensor;
}

absl::StatusOr<PlannedTensor> ReadStoredTensor(const JsonValue& entry, const ResolvedPlan& plan) {
  TW_RETURN_IF_ERROR(CheckKeys(entry, {"recipe", "rows_per_shard", "shard_count"}));
  const JsonValue* recipe = Find(entry, "recipe");
  if (recipe == nullptr || recipe->kind != JsonValue::kString) return Invalid("it has no recipe");
  TW_ASSIGN_OR_RETURN(Spec spec, ParseRecipe(recipe->text));
  TW_ASSIGN_OR_RETURN(PlannedTensor tensor, Cut(entry.key, std::move(spec), plan));
  tensor.recipe =
      recipe->text;  // Headers repeat this text, however a later release would print it.
  for (const auto& [key, derived] : {std::pair("rows_per_shard", tensor.rows_per_shard),
                                     std::pair("shard_count", tensor.shard_count)}) {
    TW_ASSIGN_OR_RETURN(const uint64_t stored, NumberAt(entry, key, derived));
    if (stored != derived) {
      return Invalid("%s is %d, but its recipe and shard_bytes give %d; do not edit a stored plan",
                     key, stored, derived);
    }
  }
  return tensor;
}

absl::StatusOr<PlannedTensor> ReadTensor(const JsonValue& entry, ResolvedPlan& plan, bool stored,
                                         const TensorLoader& loader) {
  TW_RETURN_IF_ERROR(CheckName(entry.key));
  if (stored && entry.kind == JsonValue::kObject) return ReadStoredTensor(entry, plan);
  TW_ASSIGN_OR_RETURN(Spec spec, ResolveTypedRecipe(entry, plan, loader));
  return Cut(entry.key, std::move(spec), plan);
}

absl::StatusOr<ResolvedPlan> ReadSettings(const JsonValue& root) {
  if (root.kind != JsonValue::kObject) {
    return Invalid(R"(it is %s; give an object, such as {"tensors": {"x": "float32[100,8]"}})",
                   Show(root));
  }
  // First, since a later format may have keys that this release does not know.
  TW_ASSIGN_OR_RETURN(const uint64_t version, NumberAt(root, "format_version", 1));
  if (version != kDatasetFormatVersion) {
    return absl::UnimplementedError(
        absl::StrFormat("format_version is %d, but this release has only %d; upgrade tensorwell",
                        version, kDatasetFormatVersion));
  }
  TW_RETURN_IF_ERROR(
      CheckKeys(root, {"seed", "format", "shard_bytes", "tensors", "format_version"}));
  ResolvedPlan plan;
  TW_ASSIGN_OR_RETURN(plan.seed, NumberAt(root, "seed", 0));
  TW_ASSIGN_OR_RETURN(plan.format, ReadFormat(root));
  TW_ASSIGN_OR_RETURN(plan.shard_bytes,
                      NumberAt(root, "shard_bytes", kDefaultShardBytes, ParseByteCount));
  if (plan.shard_bytes == 0) return Invalid(R"(shard_bytes is 0; give a size, such as "256MiB")");
  return plan;
}

}  // namespace

absl::StatusOr<ResolvedPlan> ResolvePlan(std::string_view text, const TensorLoader& loader) {
  TW_ASSIGN_OR_RETURN(const JsonValue root, ParsePlanJson(text));
  TW_ASSIGN_OR_RETURN(ResolvedPlan plan, ReadSettings(root));
  const JsonValue* entries = Find(root, "tensors");
  if (entries == nullptr || entries->members.empty()) {
    const bool is_object = entries != nullptr && entries->kind == JsonValue::kObject;
    return Invalid(R"(tensors is %s; give names and recipes, as in {"x": "float32[100,8]"})",
                   entries == nullptr ? "missing" : (is_object ? "empty" : Show(*entries)));
  }
  const bool stored = Find(root, "format_version") != nullptr;
  for (const JsonValue& entry : entries->members) {
    absl::StatusOr<PlannedTensor> tensor = ReadTensor(entry, plan, stored, loader);
    if (!tensor.ok()) return Annotate(tensor.status(), "tensor " + Quote(entry.key));
    plan.tensors.push_back(*std::move(tensor));
  }

  std::ranges::sort(plan.tensors, {}, &PlannedTensor::name);
  for (PlannedTensor& tensor : plan.tensors) {
    tensor.first_shard = plan.shard_count;
    plan.shard_count += tensor.shard_count;
    plan.byte_size += tensor.byte_size;
    if (plan.byte_size > uint64_t{std::numeric_limits<int64_t>::max()}) {
      return Invalid("tensors hold 2^63 bytes or more in all; make them smaller");
    }
  }
  return plan;
}

}  // namespace tensorwell::internal

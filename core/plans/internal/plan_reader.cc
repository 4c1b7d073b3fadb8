// Plan::Parse: reads a typed or stored plan.

#include <algorithm>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "tensorwell/core/plans/internal/plan_builder.h"
#include "tensorwell/core/plans/internal/plan_json.h"
#include "tensorwell/core/plans/internal/resolved_plan.h"
#include "tensorwell/core/plans/internal/sharding.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

using internal::JsonValue;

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
absl::StatusOr<uint64_t> NumberAt(const JsonValue& object, std::string_view key,
                                  uint64_t fallback) {
  const JsonValue* value = Find(object, key);
  return value == nullptr ? fallback : ParseUint64(key, value->text);
}

absl::StatusOr<std::vector<Dim>> ReadDims(const JsonValue& object) {
  if (object.kind != JsonValue::kObject) {
    return Invalid(R"(dims is %s; give names and sizes, as in {"B": 8, "T": "2*B"})", Show(object));
  }
  std::vector<Dim> dims;
  for (const JsonValue& member : object.members) {
    if (member.kind != JsonValue::kNumber && member.kind != JsonValue::kString) {
      return Invalid("dim %s is %s; give a whole number, or an expression in double quotes",
                     Quote(member.key), Show(member));
    }
    dims.push_back({member.key, member.text});
  }
  return dims;
}

absl::StatusOr<PlanOptions> ReadSettings(const JsonValue& root) {
  if (root.kind != JsonValue::kObject) {
    return Invalid(R"(it is %s; give an object, such as {"tensors": {"x": "float32[100,8]"}})",
                   Show(root));
  }
  // First, since a later format may have keys that this release does not know.
  TW_ASSIGN_OR_RETURN(const uint64_t version, NumberAt(root, "format_version", 1));
  TW_RETURN_IF_ERROR(internal::CheckFormatVersion(version));
  TW_RETURN_IF_ERROR(CheckKeys(root, {"seed", "format", "shard_bytes", "rows_per_shard", "tensors",
                                      "format_version", "dims"}));
  PlanOptions options;
  for (const JsonValue& member : root.members) {
    if (member.key == "tensors") continue;
    if (member.key == "dims") {
      TW_ASSIGN_OR_RETURN(options.dims, ReadDims(member));
      continue;
    }
    if (member.key != "format" && member.kind != JsonValue::kNumber &&
        member.kind != JsonValue::kString) {
      return Invalid("%s is %s; give a whole number", member.key, Show(member));
    }
    TW_RETURN_IF_ERROR(options.Set(member.key, member.text));
  }
  return options;
}

absl::Status AddEntry(const JsonValue& entry, bool stored, internal::PlanBuilder& builder) {
  if (entry.kind == JsonValue::kString) {
    builder.Add({entry.key, entry.text});
    return absl::OkStatus();
  }
  const std::string label = "tensor " + Quote(entry.key);
  if (!stored || entry.kind != JsonValue::kObject) {
    return Invalid(R"(%s: it is %s; give a recipe, such as "float32[100,8] normal")", label,
                   Show(entry));
  }
  TW_RETURN_IF_ERROR(
      Annotate(CheckKeys(entry, {"recipe", "rows_per_shard", "shard_count", "shard"}), label));
  const JsonValue* recipe = Find(entry, "recipe");
  if (recipe == nullptr || recipe->kind != JsonValue::kString) {
    return Invalid("%s: it has no recipe", label);
  }
  builder.AddStored(entry.key, recipe->text);
  return absl::OkStatus();
}

absl::Status CheckStoredCut(const JsonValue& entry, const internal::ResolvedPlan& plan) {
  const PlannedTensor& tensor =
      *std::ranges::lower_bound(plan.tensors, entry.key, {}, &PlannedTensor::name);
  for (const auto& [key, derived] :
       {std::pair("rows_per_shard", tensor.rows_per_shard),
        std::pair("shard_count", tensor.shard_count), std::pair("shard", tensor.first_shard)}) {
    TW_ASSIGN_OR_RETURN(const uint64_t stored, NumberAt(entry, key, derived));
    if (stored != derived) {
      return Invalid("%s is %d, but the recipes and %s give %d; do not edit a stored plan", key,
                     stored, plan.cut().first, derived);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Plan> Plan::Parse(std::string_view text, const TensorLoader& loader) {
  TW_ASSIGN_OR_RETURN(const JsonValue root, internal::ParsePlanJson(text));
  TW_ASSIGN_OR_RETURN(const PlanOptions options, ReadSettings(root));
  const JsonValue* entries = Find(root, "tensors");
  if (entries == nullptr || entries->kind != JsonValue::kObject) {
    return Invalid(R"(tensors is %s; give names and recipes, as in {"x": "float32[100,8]"})",
                   entries == nullptr ? "missing" : Show(*entries));
  }
  internal::PlanBuilder builder(options, loader);
  for (const JsonValue& entry : entries->members) {
    TW_RETURN_IF_ERROR(AddEntry(entry, /*stored=*/options.format_version.has_value(), builder));
  }
  TW_ASSIGN_OR_RETURN(auto plan, std::move(builder).Finish());
  for (const JsonValue& entry : entries->members) {
    if (entry.kind != JsonValue::kObject) continue;
    TW_RETURN_IF_ERROR(Annotate(CheckStoredCut(entry, *plan), "tensor " + Quote(entry.key)));
  }
  return Plan(std::move(plan));
}

}  // namespace tensorwell

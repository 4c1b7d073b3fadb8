// Plan::ToJson and Plan::ToTypedJson.

#include <utility>

#include "tensorwell/core/base/text.h"
#include "tensorwell/core/json_string.h"
#include "tensorwell/core/plans/internal/resolved_plan.h"
#include "tensorwell/core/plans/internal/typed_recipe.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

// Leaves out what the tensor would inherit from the plan.
std::string ShortRecipe(const NamedGenerator& named, uint64_t plan_seed) {
  const Spec& spec = named.generator.spec();
  std::string text = spec.dtype.name() + FormatShape(spec.shape);
  if (spec.distribution) text += ' ' + FormatDistribution(*spec.distribution);
  if (spec.seed != plan_seed) AppendText(&text, " seed=%d", spec.seed);
  const bool names_engine = spec.profile || spec.engine != Engine::kPhilox4x32 || spec.version != 1;
  const bool inherits = !names_engine || internal::TakesStreamFromName(spec.engine);
  if (!spec.name) {
    const bool is_implied = !inherits && (spec.stream == 0 || internal::TakesStreamFromSeed(spec));
    if (!is_implied) AppendText(&text, " stream=%d", spec.stream);
  } else if (!inherits || spec.name != named.name) {
    text += " name=" + internal::FormatName(*spec.name);
  }
  if (spec.counter_offset != 0) AppendText(&text, " offset=%d", spec.counter_offset);
  if (!names_engine) return text;
  if (spec.engine) AppendText(&text, " engine=%s", EngineName(*spec.engine));
  if (spec.profile) text += " profile=" + FormatProfile(*spec.profile);
  AppendText(&text, " version=%d", spec.version);
  return text;
}

}  // namespace

std::string Plan::ToJson() const {
  if (!CheckDataset().ok()) return ToTypedJson();
  const internal::ResolvedPlan& plan = *state_;
  std::string json = FormatText(
      "{\n  \"format_version\": %d,\n  \"seed\": \"%d\",\n  \"format\": \"%s\",\n"
      "  \"%s\": %d,\n  \"tensors\": {",
      plan.version, plan.options.seed, DatasetFormatName(plan.format), plan.cut().first,
      plan.cut().second);
  const char* separator = "";
  for (const PlannedTensor& tensor : plan.tensors) {
    const std::string cut = plan.format == DatasetFormat::kCheckpoint
                                ? FormatText("\"shard\": %d", tensor.first_shard)
                                : FormatText("\"rows_per_shard\": %d,\n      \"shard_count\": %d",
                                             tensor.rows_per_shard, tensor.shard_count);
    AppendText(&json, "%s\n    %s: {\n      \"recipe\": %s,\n      %s\n    }",
               std::exchange(separator, ","), JsonString(tensor.name),
               JsonString(tensor.stored_recipe), cut);
  }
  return json + "\n  }\n}\n";
}

std::string Plan::ToTypedJson() const {
  const PlanOptions& options = state_->options;
  std::string json = "{\n";
  if (options.format_version) {
    AppendText(&json, "  \"format_version\": %d,\n", *options.format_version);
  }
  AppendText(&json, "  \"seed\": \"%d\",\n", options.seed);
  if (options.format) {
    AppendText(&json, "  \"format\": \"%s\",\n", DatasetFormatName(*options.format));
  }
  if (shard_bytes() != kDefaultShardBytes) {
    AppendText(&json, "  \"%s\": %d,\n", state_->cut().first, state_->cut().second);
  }
  for (size_t i = 0; i < options.dims.size(); ++i) {
    const auto& [name, expression] = options.dims[i];
    const bool is_integer = expression == std::to_string(dims()[i].value);
    AppendText(&json, "%s\n    %s: %s", i == 0 ? "  \"dims\": {" : ",", JsonString(name),
               is_integer ? expression : JsonString(expression));
  }
  if (!options.dims.empty()) json += "\n  },\n";
  json += "  \"tensors\": {";
  for (size_t i = 0; i < generators().size(); ++i) {
    const NamedGenerator& named = generators()[i];
    const internal::TensorText& given = state_->texts[i];
    const std::string recipe =
        given.has_references
            ? internal::WithFilesAsLists(internal::WithoutSeed(given.recipe, seed()), state_->files)
            : ShortRecipe(named, seed());
    AppendText(&json, "%s\n    %s: %s", i == 0 ? "" : ",", JsonString(named.name),
               JsonString(recipe));
  }
  return json + "\n  }\n}\n";
}

}  // namespace tensorwell

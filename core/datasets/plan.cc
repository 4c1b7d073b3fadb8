#include "tensorwell/core/datasets/plan.h"

#include <algorithm>
#include <utility>

#include "tensorwell/core/datasets/internal/overlap.h"
#include "tensorwell/core/datasets/internal/plan_reader.h"
#include "tensorwell/core/files/internal/posix.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/json_string.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

constexpr size_t kMinShardDigits = 5;

// How many of the share's shards lie below `index`.
uint64_t CountBelow(const Share& share, uint64_t index) {
  const uint64_t end = std::min(index, share.end);
  return end <= share.first ? 0 : (end - share.first - 1) / share.step + 1;
}

// A recipe with large parameter tensors named by their digests.
std::string BriefRecipe(const PlannedTensor& tensor) {
  return JsonString(FormatRecipe(tensor.generator.spec(), /*elide_above=*/16));
}

}  // namespace

struct Plan::State : internal::ResolvedPlan {};

Plan::Plan(std::shared_ptr<const State> state) : state_(std::move(state)) {}

absl::StatusOr<Plan> Plan::Parse(std::string_view text, const TensorLoader& loader) {
  TW_ASSIGN_OR_RETURN(internal::ResolvedPlan resolved, internal::ResolvePlan(text, loader));
  return Plan(std::make_shared<State>(State{std::move(resolved)}));
}

absl::StatusOr<Plan> Plan::Load(const std::filesystem::path& path) {
  TW_ASSIGN_OR_RETURN(const std::string text, ReadWholeFile(path, kMaxPlanBytes));
  absl::StatusOr<Plan> plan = Parse(text, LoaderBeside(path));
  if (!plan.ok()) return Annotate(plan.status(), "plan " + internal::QuotePath(path));
  return plan;
}

std::string Plan::ToJson() const {
  std::string json = absl::StrFormat(
      "{\n  \"format_version\": %d,\n  \"seed\": \"%d\",\n  \"format\": \"%s\",\n"
      "  \"shard_bytes\": %d,\n  \"tensors\": {",
      kDatasetFormatVersion, seed(), FormatExtension(format()), shard_bytes());
  for (const PlannedTensor& tensor : tensors()) {
    absl::StrAppendFormat(&json,
                          "%s\n    %s: {\n      \"recipe\": %s,\n      \"rows_per_shard\": %d,\n"
                          "      \"shard_count\": %d\n    }",
                          tensor.first_shard == 0 ? "" : ",", JsonString(tensor.name),
                          JsonString(tensor.recipe), tensor.rows_per_shard, tensor.shard_count);
  }
  return json + "\n  }\n}\n";
}

uint64_t Plan::seed() const { return state_->seed; }
FileFormat Plan::format() const { return state_->format; }
uint64_t Plan::shard_bytes() const { return state_->shard_bytes; }
std::span<const PlannedTensor> Plan::tensors() const { return state_->tensors; }
uint64_t Plan::byte_size() const { return state_->byte_size; }
uint64_t Plan::shard_count() const { return state_->shard_count; }

Shard Plan::shard(uint64_t index) const {
  const PlannedTensor& tensor =
      *(std::ranges::upper_bound(state_->tensors, index, {}, &PlannedTensor::first_shard) - 1);
  const uint64_t number = index - tensor.first_shard;
  const size_t digits = std::max(kMinShardDigits, std::to_string(tensor.shard_count - 1).size());

  Shard shard;
  shard.tensor = &tensor;
  shard.path = absl::StrFormat("%s/%0*d.%s", tensor.name, static_cast<int>(digits), number,
                               FormatExtension(format()));
  shard.first_row = number * tensor.rows_per_shard;
  shard.row_count = std::min(tensor.rows_per_shard, tensor.row_count - shard.first_row);
  const uint64_t rows = std::max<uint64_t>(tensor.row_count, 1);
  const uint64_t row_elements = tensor.generator.element_count() / rows;
  shard.byte_size = shard.row_count * (tensor.byte_size / rows);
  shard.range = {shard.first_row * row_elements, shard.row_count * row_elements};
  for (const int64_t size : tensor.generator.spec().shape) shard.window.push_back({0, size});
  if (!shard.window.empty()) shard.window.front() = {shard.first_row, shard.row_count};
  return shard;
}

std::vector<std::string> Plan::Warnings() const {
  std::vector<std::string> warnings = internal::FindOverlaps(tensors());
  warnings.insert(warnings.begin(), state_->warnings.begin(), state_->warnings.end());
  return warnings;
}

std::string Plan::DifferenceFrom(const Plan& other) const {
  if (seed() != other.seed()) return absl::StrFormat("seed is %d, not %d", other.seed(), seed());
  if (format() != other.format()) {
    return absl::StrFormat("format is %s, not %s", FormatExtension(other.format()),
                           FormatExtension(format()));
  }
  if (shard_bytes() != other.shard_bytes()) {
    return absl::StrFormat("shard_bytes is %d, not %d", other.shard_bytes(), shard_bytes());
  }
  const auto [mine, theirs] = std::ranges::mismatch(
      state_->tensors, other.state_->tensors, [](const PlannedTensor& a, const PlannedTensor& b) {
        return a.name == b.name &&
               (a.recipe == b.recipe || a.generator.recipe() == b.generator.recipe());
      });
  const bool mine_ended = mine == state_->tensors.end();
  const bool theirs_ended = theirs == other.state_->tensors.end();
  if (mine_ended && theirs_ended) return "";
  if (mine_ended || (!theirs_ended && theirs->name < mine->name)) {
    return absl::StrFormat("tensor %s is added", Quote(theirs->name));
  }
  if (theirs_ended || mine->name < theirs->name) {
    return absl::StrFormat("tensor %s is left out", Quote(mine->name));
  }
  return absl::StrFormat("tensor %s is %s, not %s", Quote(mine->name), BriefRecipe(*theirs),
                         BriefRecipe(*mine));
}

absl::StatusOr<Share> ParseWorker(std::string_view text) {
  const size_t slash = text.find('/');
  if (slash != std::string_view::npos) {
    const absl::StatusOr<uint64_t> index = ParseUint64("worker", text.substr(0, slash));
    const absl::StatusOr<uint64_t> count = ParseUint64("worker", text.substr(slash + 1));
    if (index.ok() && count.ok() && *index < *count) return Share::OfWorker(*index, *count);
  }
  return Invalid("worker is %s; give I/N, where I counts from 0 to N-1, as in 0/4", Quote(text));
}

ShareSize MeasureShare(const Plan& plan, const Share& share) {
  ShareSize size;
  for (const PlannedTensor& tensor : plan.tensors()) {
    const uint64_t last = tensor.first_shard + tensor.shard_count - 1;
    const uint64_t full_count = CountBelow(share, last) - CountBelow(share, tensor.first_shard);
    const uint64_t last_count = CountBelow(share, last + 1) - CountBelow(share, last);
    const uint64_t full_bytes =
        tensor.byte_size / std::max<uint64_t>(tensor.row_count, 1) * tensor.rows_per_shard;
    const uint64_t last_bytes = tensor.byte_size - (tensor.shard_count - 1) * full_bytes;
    size.shard_count += full_count + last_count;
    size.byte_size += full_count * full_bytes + last_count * last_bytes;
  }
  return size;
}

}  // namespace tensorwell

#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/call.h"
#include "tensorwell/core/generator.h"

namespace tensorwell {

namespace internal {
struct ResolvedPlan;
}

// The newest format version. It covers the stored plan, the cutting and naming of shards, and their
// headers.
inline constexpr uint64_t kDatasetFormatVersion = 3;
inline constexpr uint64_t kDefaultShardBytes = uint64_t{1} << 28;
inline constexpr std::string_view kStoredPlanName = "tensorwell-plan.json";
inline constexpr uint64_t kMaxPlanBytes = uint64_t{1} << 30;

// Limits on what all of a plan's `$name` stand for when written out, counted as in call.h. Each
// character of a name counts as a value too.
inline constexpr uint64_t kMaxPlanOperands = uint64_t{1} << 18;
inline constexpr uint64_t kMaxPlanOperandValues = uint64_t{1} << 25;

enum class DatasetFormat {
  kNpy,          // A folder for each tensor, cut by rows.
  kSafetensors,  // The same.
  kCheckpoint,   // Hugging Face's layout: several whole tensors in each file.
};

// "npy", "safetensors" or "checkpoint".
std::string_view DatasetFormatName(DatasetFormat format);

// A named size, which a plan's recipes and its other dims can use.
struct Dim {
  std::string name;
  std::string expression;  // Such as "8" or "cdiv(T,PAGE)".
};

struct DimValue {
  std::string name;
  int64_t value = 0;

  friend bool operator==(const DimValue&, const DimValue&) = default;
};

struct PlanOptions {
  uint64_t seed = 0;  // For each recipe that sets none.
  // The default is npy. A plan that leaves this out, and that npy cannot hold, is refused only when
  // it is written as a dataset.
  std::optional<DatasetFormat> format = {};
  std::optional<uint64_t> shard_bytes = {};  // The default is kDefaultShardBytes.
  // In place of `shard_bytes`: cuts every tensor at the same rows.
  std::optional<uint64_t> rows_per_shard = {};
  // The default is the version of the dataset that the plan joins, or else the lowest version that
  // can express the plan.
  std::optional<uint64_t> format_version = {};
  std::vector<Dim> dims = {};  // In any order.

  // Parses `text` into the field called `key`.
  absl::Status Set(std::string_view key, std::string_view text);
};

struct PlanEntry {
  std::string name;  // Any UTF-8. In an npy or safetensors dataset, it must also suit a folder.
  // A recipe takes the plan's seed, and its stream from the name, unless it sets them. It may use
  // dims, and `$name` for any other entry. A spec or a generator is kept exactly.
  std::variant<std::string, Spec, Generator> tensor;
};

struct NamedGenerator {
  std::string name;
  Generator generator;
};

struct PlannedTensor {
  std::string name;
  // The recipe as the stored plan and the shards' headers have it. From format version 2, it names
  // a large parameter tensor by its SHA-256, so use `generator` to make the tensor.
  std::string stored_recipe;
  Generator generator;
  uint64_t byte_size = 0;
  uint64_t row_count = 0;  // A scalar counts as one row.
  uint64_t rows_per_shard = 0;
  uint64_t shard_count = 0;  // At least 1, so that an empty tensor keeps its shape.
  uint64_t first_shard = 0;  // The index of its first shard in the plan.
};

// Consecutive rows of one tensor, and the file that holds them. A checkpoint's shard holds several
// whole tensors: `byte_size` then counts them all, and the other fields describe the first.
struct Shard {
  const PlannedTensor* tensor = nullptr;  // Lives as long as the plan, or any copy of it.
  std::string path;                       // Inside the dataset: "images/00042.npy".
  uint64_t first_row = 0;
  uint64_t row_count = 0;
  uint64_t byte_size = 0;  // Without the header.
  Range range;             // Its elements, in the whole tensor.
  Window window;           // The same, as a resolved window.
};

// A checked and resolved plan: named tensors, and how a dataset cuts them into shards. It is
// immutable and cheap to copy, and its size does not depend on the number of shards.
// docs/spec/datasets.md defines the text and the layout.
class Plan {
 public:
  //   Plan::Create({{"ids", "int64[8,512] uniform(0,32000)"}, {"w", spec}}, {.seed = 42})
  static absl::StatusOr<Plan> Create(std::vector<PlanEntry> entries,
                                     const PlanOptions& options = {},
                                     const TensorLoader& loader = {});

  // Reads a plan as people type it, or as ToJson() stores it. Errors are INVALID_ARGUMENT, or
  // UNIMPLEMENTED for the format of a later release.
  static absl::StatusOr<Plan> Parse(std::string_view text, const TensorLoader& loader = {});

  // As Parse, from a file, a pipe or "-". A relative `@file.npy` is looked for
  // beside the plan.
  static absl::StatusOr<Plan> Load(const std::filesystem::path& path);

  // Returns the plan with another seed. Tensors that had the plan's seed take the new one, also
  // where they are written out as operands of others, so tensors that agreed with each other still
  // do.
  absl::StatusOr<Plan> WithSeed(uint64_t new_seed) const;

  // Returns the plan with other expressions for some of its dims. Whatever uses those follows.
  // Refuses a dim that the plan does not have; a stored plan has none.
  absl::StatusOr<Plan> WithDims(std::span<const Dim> changes) const;

  // The text that a dataset stores as kStoredPlanName, which refers to large parameter tensors in
  // files beside it. Its recipes have only numbers, and their operands are written out. A plan that
  // cannot be a dataset gives ToTypedJson().
  std::string ToJson() const;

  // The plan as people would type it: self-contained, in the order given, and with no more in a
  // recipe than it needs. It keeps the dims, and the text of recipes that use them or `$name`.
  std::string ToTypedJson() const;

  const PlanOptions& options() const;                  // As given.
  std::span<const DimValue> dims() const;              // In the order given.
  std::span<const NamedGenerator> generators() const;  // In the order given.

  // Fails if the plan cannot be a dataset, because it names no format and npy cannot hold it. Such
  // a plan has no shards.
  absl::Status CheckDataset() const;

  uint64_t seed() const;
  uint64_t format_version() const;
  uint64_t shard_bytes() const;  // 0 if the plan has `rows_per_shard` instead.
  uint64_t byte_size() const;    // Without headers.

  // Sorted by name, bytewise.
  std::span<const PlannedTensor> tensors() const;

  // Shards are numbered from 0 through all the tensors. `index` must be below shard_count().
  uint64_t shard_count() const;
  Shard shard(uint64_t index) const;

  // A line for each likely mistake in a recipe, and for each tensor that would draw the same random
  // words as another, or disagrees with it on named lengths. After a few, one line counts the rest.
  std::vector<std::string> Warnings() const;

  // Describes the first difference in `other`, for a message. Empty if they are the same plan.
  std::string DifferenceFrom(const Plan& other) const;

  // For the library's own use.
  const internal::ResolvedPlan& resolved() const { return *state_; }

 private:
  explicit Plan(std::shared_ptr<const internal::ResolvedPlan> state);

  std::shared_ptr<const internal::ResolvedPlan> state_;
};

}  // namespace tensorwell

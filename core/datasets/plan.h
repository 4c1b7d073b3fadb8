#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/call.h"
#include "tensorwell/core/files/format.h"
#include "tensorwell/core/generator.h"

namespace tensorwell {

// Covers the stored plan, the cutting and naming of shards, and their headers.
inline constexpr uint64_t kDatasetFormatVersion = 1;
inline constexpr uint64_t kDefaultShardBytes = uint64_t{1} << 28;
inline constexpr std::string_view kStoredPlanName = "tensorwell-plan.json";
inline constexpr uint64_t kMaxPlanBytes = uint64_t{1} << 30;

struct PlannedTensor {
  std::string name;
  std::string recipe;  // Resolved: it needs nothing from the plan.
  Generator generator;
  uint64_t byte_size = 0;
  uint64_t row_count = 0;  // A scalar counts as one row.
  uint64_t rows_per_shard = 0;
  uint64_t shard_count = 0;  // At least 1, so that an empty tensor keeps its shape.
  uint64_t first_shard = 0;  // The index of its first shard in the plan.
};

// Consecutive rows of one tensor, and the file that holds them.
struct Shard {
  const PlannedTensor* tensor = nullptr;  // Lives as long as the plan, or any copy of it.
  std::string path;                       // Inside the dataset: "images/00042.npy".
  uint64_t first_row = 0;
  uint64_t row_count = 0;
  uint64_t byte_size = 0;  // Without the header.
  Range range;             // Its elements, in the whole tensor.
  Window window;           // The same, as a resolved window.
};

// A checked and resolved plan: named tensors, and how they are cut. Immutable, cheap to copy, and
// no larger for having more shards. docs/datasets.md defines the text and the layout.
class Plan {
 public:
  // Reads a plan as people type it, or as ToJson() stores it. Errors are INVALID_ARGUMENT, or
  // UNIMPLEMENTED for the format of a later release.
  static absl::StatusOr<Plan> Parse(std::string_view text, const TensorLoader& loader = {});

  // As Parse, from a file, a pipe or "-". A relative `@file.npy` is looked for beside the plan.
  static absl::StatusOr<Plan> Load(const std::filesystem::path& path);

  // The stored form. It is self-contained: parameter tensors are spelt out.
  std::string ToJson() const;

  uint64_t seed() const;
  FileFormat format() const;
  uint64_t shard_bytes() const;
  std::span<const PlannedTensor> tensors() const;  // Sorted by name, bytewise.
  uint64_t byte_size() const;                      // Without headers.

  // Shards are numbered from 0 through all the tensors. `index` must be below shard_count().
  uint64_t shard_count() const;
  Shard shard(uint64_t index) const;

  // One line for each likely slip in a recipe, and each tensor that would draw the same words as
  // another.
  std::vector<std::string> Warnings() const;

  // The first thing that `other` has differently, for a message. Empty if they are the same plan.
  std::string DifferenceFrom(const Plan& other) const;

 private:
  struct State;
  explicit Plan(std::shared_ptr<const State> state);

  std::shared_ptr<const State> state_;
};

// The shards first, first + step, ... that lie below `end` and in the plan. `{}` is all of them.
struct Share {
  uint64_t first = 0;
  uint64_t step = 1;
  uint64_t end = UINT64_MAX;

  static Share OfWorker(uint64_t index, uint64_t count) { return {.first = index, .step = count}; }
  static Share OfShard(uint64_t index) { return {.first = index, .end = index + 1}; }
};

// Reads "I/N", where I counts from 0.
absl::StatusOr<Share> ParseWorker(std::string_view text);

struct ShareSize {
  uint64_t shard_count = 0;
  uint64_t byte_size = 0;  // Without headers.
};

// Takes time for each tensor, not each shard. The step must not be 0.
ShareSize MeasureShare(const Plan& plan, const Share& share);

}  // namespace tensorwell

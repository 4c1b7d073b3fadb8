#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/chunks.h"
#include "tensorwell/core/datasets/share.h"
#include "tensorwell/core/files/store.h"
#include "tensorwell/core/plans/plan.h"

namespace tensorwell {

inline constexpr int kDefaultShardsInFlight = 8;
inline constexpr int kMaxShardsInFlight = 256;

// A file that is not what the plan says.
struct BadShard {
  enum Kind { kMissing, kShort, kSwapped, kCorrupt, kUnreadable, kUnexpected };
  Kind kind = kMissing;
  uint64_t index = 0;     // In the plan. For a file that is no shard, its tensor's first, or 0.
  std::string path = {};  // Inside the dataset.
  std::string tensor = {};
  // The first element that is wrong or absent, in the whole tensor's coordinates. There is none if
  // the shard is empty, or if only the bytes around its data are wrong.
  std::optional<std::vector<int64_t>> first_bad_element = {};
  std::string holds = {};   // For kSwapped, the path of the shard whose data it has.
  std::string detail = {};  // One line: "element [3,7] is 0.5, but should be 0.25".
};

// "missing", "short", "swapped", "corrupt", "unreadable" or "unexpected".
std::string_view BadShardKindName(BadShard::Kind kind);

// Gives `range` of the whole tensor to `visitor` in order, as VisitChunks does.
using ShardSource = std::function<absl::Status(const Generator& generator, const Range& range,
                                               const ChunkVisitor& visitor)>;

struct TensorRange {
  const Generator* generator = nullptr;
  Range range = {};
};

// Gives each range's bytes to `visitor`, in order and in whole elements, with its index.
using BatchVisitor = std::function<absl::Status(size_t index, std::span<const std::byte> data)>;
using BatchSource = std::function<absl::Status(std::span<const TensorRange> ranges,
                                               const BatchVisitor& visitor, const Cancellation*)>;

// Every callback but `batch_source` runs on the calling thread.
struct DatasetOptions {
  ReadOptions read = {};    // Its cancellation stops the work, whatever the source.
  ShardSource source = {};  // Empty: generate in this process.

  // Gets the bytes of the share that are dealt with so far, up to MeasureShare's, as chunks and
  // shards end. An error stops the work, and is returned from it.
  std::function<absl::Status(uint64_t done_bytes)> on_progress = {};

  // Gets each bad shard as it is found, so that a report of any length takes no memory.
  std::function<void(const BadShard&)> on_bad_shard = {};

  // 0 is kDefaultShardsInFlight. They share `read.threads`. With `source`, it is always 1.
  int shards_in_flight = 0;

  // In place of `source`, for one that has a cost for each call, as a server has. It is called on
  // several threads at once, and gets small shards, and those with large parameters, many at a
  // time. The shards of a tensor that is costly to resume come as one range, or one batch.
  BatchSource batch_source = {};
};

struct DatasetReport {
  uint64_t shard_count = 0;  // In the share.
  uint64_t bad_count = 0;    // Passed to on_bad_shard.
  uint64_t written_count = 0;
  uint64_t written_bytes = 0;     // Without headers.
  uint64_t unexpected_count = 0;  // Of the bad ones. They are never deleted.
};

// Shards with their plan, in a folder or any other store. Any number of threads, processes and
// machines may work on one at once, on any shares, with no coordination. The share that has shard 0
// also answers for a checkpoint's index, parameter files and unexpected files. Cheap to copy.
class Dataset {
 public:
  // Makes the folder and stores the plan, or joins a folder that has the same plan. A different
  // plan, or shards without a plan, are INVALID_ARGUMENT.
  static absl::StatusOr<Dataset> Create(const Plan& plan, const std::filesystem::path& folder);
  static absl::StatusOr<Dataset> CreateIn(const Plan& plan, std::shared_ptr<Store> store);

  // Reads the stored plan, and changes nothing. NOT_FOUND if there is none.
  static absl::StatusOr<Dataset> Open(const std::filesystem::path& folder);
  static absl::StatusOr<Dataset> OpenIn(std::shared_ptr<Store> store);

  // The error that Create would give for what `folder` holds, without changing anything.
  static absl::Status CheckFolder(const Plan& plan, const std::filesystem::path& folder);

  const Plan& plan() const { return plan_; }
  const std::filesystem::path& folder() const { return store_->location(); }

  // Writes the share's shards that are not there; each appears whole and durable, or not at all.
  // It reads none of the others, but reports as bad those whose size is wrong, and rewrites them.
  // In a store that writes in place, it also compares the others, as Repair does.
  absl::StatusOr<DatasetReport> Write(const Share& share = {},
                                      const DatasetOptions& options = {}) const;

  // Regenerates the share and compares. Bad shards are not an error: see `bad_count`.
  absl::StatusOr<DatasetReport> Verify(const Share& share = {},
                                       const DatasetOptions& options = {}) const;

  // As Verify, and rewrites each bad shard.
  absl::StatusOr<DatasetReport> Repair(const Share& share = {},
                                       const DatasetOptions& options = {}) const;

  // Deletes what killed writers left on a file system without unnamed files, such as NFS. It lists
  // every folder, so call it once for a job, not for each shard.
  void RemoveLeftovers() const;

 private:
  Dataset(Plan plan, std::shared_ptr<Store> store);

  Plan plan_;
  std::shared_ptr<Store> store_;
};

// As Plan::Load, except that `path` may also be a dataset's folder, whose stored plan is then read.
absl::StatusOr<Plan> LoadPlanOrDataset(const std::filesystem::path& path);

}  // namespace tensorwell

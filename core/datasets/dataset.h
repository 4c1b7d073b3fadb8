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

namespace internal {
class ShardReader;
}

inline constexpr int kDefaultShardsInFlight = 8;
inline constexpr int kMaxShardsInFlight = 256;

// A file that is not what the plan says.
struct BadShard {
  enum Kind { kMissing, kShort, kSwapped, kCorrupt, kUnreadable, kUnexpected };
  Kind kind = kMissing;
  // The shard's index in the plan. Another file gets that of its tensor's first shard, or 0.
  uint64_t index = 0;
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

// Consecutive elements of a whole tensor.
struct TensorRange {
  const Generator* generator = nullptr;
  Range range = {};
};

// Receives the next bytes of the range at `index`.
using BatchVisitor = std::function<absl::Status(size_t index, std::span<const std::byte> data)>;

// Fetches the ranges, usually from a server, and gives `visitor` their bytes in order and in whole
// elements.
using BatchSource = std::function<absl::Status(std::span<const TensorRange> ranges,
                                               const BatchVisitor& visitor, const Cancellation*)>;

// Every callback but `batch_source` runs on the calling thread.
struct DatasetOptions {
  ReadOptions read = {};  // Its cancellation also stops a `batch_source`.

  // Receives how many of the share's bytes are finished, which ends at MeasureShare's figure. An
  // error stops the work, and is returned from it.
  std::function<absl::Status(uint64_t done_bytes)> on_progress = {};

  // Receives each bad shard as it is found, so that a report of any length takes no memory.
  std::function<void(const BadShard&)> on_bad_shard = {};

  // How many shards are worked on at once, sharing `read.threads`. 0 is kDefaultShardsInFlight.
  int shards_in_flight = 0;

  // Where the bytes come from. If it is empty, they are generated in this process. Several threads
  // call it at once. Since each call has a cost, one call asks for many shards if they are small,
  // have large parameters, or belong to a tensor that is slow to start in the middle.
  BatchSource batch_source = {};
};

struct DatasetReport {
  uint64_t shard_count = 0;  // In the share.
  uint64_t bad_count = 0;    // Passed to on_bad_shard.
  uint64_t written_count = 0;
  uint64_t written_bytes = 0;     // Without headers.
  uint64_t unexpected_count = 0;  // Included in `bad_count`. Such files are never deleted.
};

// Some of a dataset's files, by their paths inside it, in the plan's order.
struct FileList {
  static constexpr size_t kMaxPaths = 100'000;

  uint64_t count = 0;
  std::vector<std::string> paths = {};  // The first kMaxPaths.
};

// What a listing shows of a dataset. A file is whole if it has the right size.
struct DatasetStatus {
  uint64_t shard_count = 0;
  uint64_t byte_size = 0;  // Without headers.
  uint64_t whole_count = 0;
  uint64_t whole_bytes = 0;
  // These cover a checkpoint's index too.
  FileList missing = {};
  FileList too_short = {};
  FileList too_long = {};

  bool ok() const { return missing.count + too_short.count + too_long.count == 0; }
};

// Shards with their plan, in a folder or any other store. Any number of threads, processes and
// machines may work on one at once, on any shares, with no coordination. The share that has shard 0
// also handles a checkpoint's index and the parameter files, and reports unexpected files. A
// Dataset is cheap to copy.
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

  // Writes the share's missing shards. Each appears whole and durable, or not at all. A shard that
  // exists is not read, but if its size is wrong it is reported as bad and rewritten. In a store
  // that writes in place a size proves nothing, so existing shards are compared, as in Repair.
  absl::StatusOr<DatasetReport> Write(const Share& share = {},
                                      const DatasetOptions& options = {}) const;

  // Regenerates the share and compares. Bad shards are not an error: see `bad_count`.
  absl::StatusOr<DatasetReport> Verify(const Share& share = {},
                                       const DatasetOptions& options = {}) const;

  // As Verify, and rewrites each bad shard.
  absl::StatusOr<DatasetReport> Repair(const Share& share = {},
                                       const DatasetOptions& options = {}) const;

  // Takes one listing, and opens no file. Its time does not depend on how many shards are missing.
  absl::StatusOr<DatasetStatus> Status() const;

  // Refuses a dataset whose status is not OK, with the first few names: NOT_FOUND if a file is
  // missing, and otherwise DATA_LOSS.
  absl::Status CheckWhole() const;

  // A reader of a window of the tensor `name`, which reads the parts of the files that the window
  // needs. A fill fails, with the shard's path, if a shard that it needs is missing or short, or
  // has another's header. The values are not checked: Verify does that.
  absl::StatusOr<Reader> OpenTensor(std::string_view name, const Window& window = {}) const;

  // Deletes what killed writers left on a file system without unnamed files, such as NFS. It lists
  // every folder, so call it once for a job, not for each shard.
  void RemoveLeftovers() const;

 private:
  Dataset(Plan plan, std::shared_ptr<Store> store);

  Plan plan_;
  std::shared_ptr<Store> store_;
  std::shared_ptr<const internal::ShardReader> shards_;
};

// As Plan::Load, except that `path` may also be a dataset's folder, whose stored plan is then read.
absl::StatusOr<Plan> LoadPlanOrDataset(const std::filesystem::path& path);

}  // namespace tensorwell

#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "tensorwell/core/datasets/dataset.h"
#include "tensorwell/core/datasets/internal/batch_feed.h"
#include "tensorwell/core/datasets/internal/layout.h"
#include "tensorwell/core/files/writer.h"

namespace tensorwell::internal {

// Keeps the shards in flight to the CPUs that they may use. Waiting for a store takes none.
class CpuSlots {
 public:
  explicit CpuSlots(int count) : free_(count) {}

  void Take();
  void Return();

 private:
  std::mutex mutex_;
  std::condition_variable returned_;
  int free_;
};

// Null if the options have none.
inline const BatchSource* BatchSourceOf(const DatasetOptions& options) {
  return options.batch_source ? &options.batch_source : nullptr;
}

// Makes the bytes of planned files, in this process or from the options' source. For one thread.
class Contents {
 public:
  struct Setup {
    ReadOptions read = {};
    const BatchSource* batch_source = nullptr;  // With none, it generates in this process.
    // At feeds that shards share: one for each pass over the piece `turn_piece`.
    std::vector<std::shared_ptr<BatchFeed::Turn>> turns = {};
    const Piece* turn_piece = nullptr;
    CpuSlots* slots = nullptr;
    // Of `reader_tensor`. Shards share it, and so its tables and its place in a sequential engine.
    std::shared_ptr<const Reader> reader = {};
    const PlannedTensor* reader_tensor = nullptr;
    // Gets the bytes of the file's pieces that are made so far. An error stops the work.
    std::function<absl::Status(uint64_t)> on_progress = {};
  };

  explicit Contents(Setup setup) : setup_(std::move(setup)) {}

  // Lets a batch source give all of the file's pieces in one call. The file must outlive this.
  void Foresee(const PlannedFile& file);

  // The argument must outlive the result. `bytes_before` is for progress, and absent for none.
  ChunkSource OfPiece(const Piece& piece, std::optional<uint64_t> bytes_before);
  ChunkSource OfFile(const PlannedFile& file);

  // The first failure that was not a visitor's own, and so says nothing of a store or a file.
  const absl::Status& status() const { return status_; }

  const Cancellation* cancellation() const { return setup_.read.cancellation; }

 private:
  absl::Status Generate(const Piece& piece, const ChunkVisitor& visitor);
  absl::Status Fetch(const Piece& piece, const ChunkVisitor& visitor);

  Setup setup_;
  std::optional<BatchFeed> own_feed_;
  std::optional<BatchFeed::Turn> own_turn_;
  absl::Status status_;
};

}  // namespace tensorwell::internal

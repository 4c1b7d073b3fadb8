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

// A semaphore that limits how many shards generate bytes at once. A shard gives its slot back while
// it waits for the store.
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

// Makes the bytes of planned files, in this process or from a batch source. It is not thread-safe.
class ContentProducer {
 public:
  struct Setup {
    ReadOptions read = {};
    const BatchSource* batch_source = nullptr;  // With none, it generates in this process.
    // This file's turns at the feeds that shards share, one for each pass over `turn_piece`.
    std::vector<std::shared_ptr<BatchFeed::Turn>> turns = {};
    const Piece* turn_piece = nullptr;
    CpuSlots* slots = nullptr;
    // A reader of `reader_tensor`. The tensor's shards share it, so that they share its tables and
    // its place in a sequential engine.
    std::shared_ptr<const Reader> reader = {};
    const PlannedTensor* reader_tensor = nullptr;
    // Receives how many bytes of the file's pieces have been made. An error stops the work.
    std::function<absl::Status(uint64_t)> on_progress = {};
  };

  explicit ContentProducer(Setup setup) : setup_(std::move(setup)) {}

  // Lets a batch source give all of the file's pieces in one call. The file must outlive this.
  void BatchPiecesOf(const PlannedFile& file);

  // The piece or file must outlive the result. Progress counts from `bytes_before`, and does not
  // advance without it.
  ChunkSource OfPiece(const Piece& piece, std::optional<uint64_t> bytes_before);
  ChunkSource OfFile(const PlannedFile& file);

  // The first failure to make bytes, as opposed to a visitor's failure to store or compare them.
  const absl::Status& status() const { return status_; }

  const Cancellation* cancellation() const { return setup_.read.cancellation; }

 private:
  absl::Status Produce(const Piece& piece, const ChunkVisitor& visitor);
  absl::Status Generate(const Piece& piece, const ChunkVisitor& visitor);
  absl::Status Fetch(const Piece& piece, const ChunkVisitor& visitor);

  Setup setup_;
  std::optional<BatchFeed> own_feed_;
  std::optional<BatchFeed::Turn> own_turn_;
  absl::Status status_;
};

}  // namespace tensorwell::internal

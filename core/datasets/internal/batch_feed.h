#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "tensorwell/core/datasets/dataset.h"
#include "tensorwell/core/datasets/internal/layout.h"

namespace tensorwell::internal {

// Whether making each of the tensor's shards separately would repeat much work. That happens when a
// profile or a running sum must pass over all earlier values, or a permutation or a sorted row is
// built whole.
bool IsCostlyToResume(const PlannedTensor& tensor);

// Whether a call of its own would add much to the piece's cost.
bool IsWorthBatching(const Piece& piece);

// Fetches many pieces in one call of a BatchSource, and hands them out one at a time to threads
// that take turns. It skips the bytes of a tensor that nobody asks for, and starts a new call when
// a piece is not among those still to come.
class BatchFeed {
 public:
  // Returns the ranges for a new call: the wanted piece, and those likely to follow it. Each range
  // must have a count above 0.
  using Lookahead = std::function<std::vector<TensorRange>(const Piece& wanted)>;

  // A thread's place in the queue for the feed. Destroying it ends it.
  class Turn {
   public:
    Turn(BatchFeed& feed, Lookahead lookahead);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { End(); }

    // Waits for all earlier turns to end.
    absl::Status Serve(const Piece& piece, const ChunkVisitor& visitor,
                       const Cancellation* cancellation);
    void End();
    bool ended() const { return ended_; }

   private:
    BatchFeed& feed_;
    Lookahead lookahead_;
    uint64_t number_;
    bool ended_ = false;
  };

  // `source` must outlive the feed, and the feed must outlive its turns.
  explicit BatchFeed(const BatchSource& source);
  ~BatchFeed();

 private:
  class Call;

  const BatchSource& source_;
  std::unique_ptr<Call> call_;  // Only the current turn uses this and `failure_`.
  absl::Status failure_;

  std::mutex mutex_;  // Guards what follows.
  std::condition_variable turn_ended_;
  std::set<uint64_t> turns_;
  uint64_t turn_count_ = 0;
};

}  // namespace tensorwell::internal

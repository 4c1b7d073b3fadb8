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

// Whether making each of the tensor's shards afresh would repeat much of its work, as where a
// profile must pass over all earlier values, or builds a permutation whole.
bool IsCostlyToResume(const PlannedTensor& tensor);

// Whether a call of its own would add much to the piece's cost.
bool IsWorthBatching(const Piece& piece);

// Serves pieces one at a time from a single call of a BatchSource, for as long as they are asked
// for in the order that was foreseen. Within a tensor, it drops the bytes that nobody asks for.
// Threads take turns at it.
class BatchFeed {
 public:
  // Ranges that start with the piece that is wanted, and hold those that are likely to follow it.
  // None is empty, and each has a count.
  using Foresight = std::function<std::vector<TensorRange>(const Piece& wanted)>;

  // A place in the queue, which ends with the object if not before.
  class Turn {
   public:
    Turn(BatchFeed& feed, Foresight foresight);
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
    Foresight foresight_;
    uint64_t number_;
    bool ended_ = false;
  };

  // `source` must outlive this, and this its turns.
  explicit BatchFeed(const BatchSource& source);
  ~BatchFeed();

 private:
  class Call;

  const BatchSource& source_;
  std::unique_ptr<Call> call_;  // This and the next are for whoever's turn it is.
  absl::Status failure_;

  std::mutex mutex_;  // Guards what follows.
  std::condition_variable turn_ended_;
  std::set<uint64_t> turns_;
  uint64_t turn_count_ = 0;
};

}  // namespace tensorwell::internal

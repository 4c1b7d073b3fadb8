#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "tensorwell/server/scheduler/budget.h"
#include "tensorwell/server/scheduler/job.h"

namespace tensorwell::server {

class BlockOwner {
 public:
  virtual ~BlockOwner() = default;

  // One of its blocks has been destroyed, on any thread, and the memory is back in the budget.
  virtual void OnBlockReleased() = 0;
};

// Consecutive elements of a job. Its chunks share it, so it may outlive its queue.
struct Block {
  ~Block();

  std::shared_ptr<BlockOwner> owner;
  Budget::Lease borrowed;  // Empty for a reserved block.
  Budget::Buffer buffer;
  uint64_t first = 0;
  size_t bytes = 0;
  size_t sent_bytes = 0;
  std::optional<uint64_t> checksum;
  bool filled = false;
};

// Cuts one job into blocks, as large as memory allows, and those into chunks. Not thread-safe.
class BlockQueue {
 public:
  // Whether every block, even an empty job's one, has been begun.
  bool fully_begun() const { return fully_begun_; }

  // Whether another block is of use now, with this many threads to fill them.
  bool WantsBlock(const Job& job, int threads) const;

  // Adds the largest block that the job can have now, or else returns null. With fewer than its
  // reserved number of blocks alive it always gets one, which is why every admitted stream can
  // move.
  Block* Begin(const Job& job, Budget& budget, std::shared_ptr<BlockOwner> owner);

  // The owner calls this for each OnBlockReleased.
  void CountRelease() { --alive_; }

  bool has_chunk() const { return !blocks_.empty() && blocks_.front()->filled; }
  Chunk TakeChunk(const Job& job);

  // Gives up the blocks that were not sent.
  std::vector<std::shared_ptr<Block>> Abandon();

 private:
  std::deque<std::shared_ptr<Block>> blocks_;
  size_t alive_ = 0;    // Those in `blocks_`, and those that the sink still holds.
  uint64_t begun_ = 0;  // Elements that have a block.
  bool fully_begun_ = false;
  uint64_t sent_bytes_ = 0;
};

}  // namespace tensorwell::server

#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <utility>

#include "tensorwell/server/scheduler/budget.h"
#include "tensorwell/server/scheduler/fill_task.h"

namespace tensorwell::server {

class BlockOwner {
 public:
  virtual ~BlockOwner() = default;

  // One of its blocks has been destroyed, on any thread, and the memory is back in the budget.
  virtual void OnBlockReleased(uint64_t borrowed_bytes) = 0;
};

// Consecutive elements of a task. Its chunks share it, so it may outlive its queue.
struct Block {
  ~Block();

  std::shared_ptr<BlockOwner> owner;
  Budget::Lease borrowed;  // Empty for a reserved block.
  Budget::Buffer buffer;
  uint64_t first = 0;
  Extent extent;
  size_t sent_bytes = 0;
  std::optional<uint64_t> checksum;
  bool filled = false;
};

// Cuts one task into blocks, as large as memory allows, and those into chunks. Not thread-safe.
class BlockQueue {
 public:
  // Whether every block, even an empty task's one, has been begun.
  bool fully_begun() const { return fully_begun_; }

  // Whether another block is of use now, with this many threads to fill them.
  bool WantsBlock(const FillTask& task, int threads) const;

  // Adds the largest block that the task can have now, or else returns null. With fewer than its
  // reserved number of blocks alive it always gets one, which is why every admitted stream can
  // move.
  Block* Begin(const FillTask& task, Budget& budget, Budget::Borrowed so_far,
               std::shared_ptr<BlockOwner> owner);

  // The size of the buffer that the next block would have, with memory to spare.
  size_t WantedBytes(const FillTask& task) const;

  // The owner calls this for each OnBlockReleased.
  void CountRelease() { --alive_; }

  bool has_chunk() const { return !blocks_.empty() && blocks_.front()->filled; }
  Chunk TakeChunk(const FillTask& task);

  // Given that the last chunk took `taken` to send, sizes the next to take at most `target`.
  void Pace(Clock::duration taken, Clock::duration target);

  // Gives up the blocks that were not sent.
  std::list<std::shared_ptr<Block>> Abandon() { return std::exchange(blocks_, {}); }

 private:
  std::list<std::shared_ptr<Block>> blocks_;
  size_t alive_ = 0;    // Those in `blocks_`, and those that the sink still holds.
  uint64_t begun_ = 0;  // Elements that have a block.
  bool fully_begun_ = false;
  uint64_t sent_bytes_ = 0;
  size_t last_chunk_bytes_ = 0;
  size_t paced_bytes_ = kMaxBlockBytes;
};

}  // namespace tensorwell::server

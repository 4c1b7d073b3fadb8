#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "tensorwell/server/scheduler/block_queue.h"
#include "tensorwell/server/scheduler/budget.h"
#include "tensorwell/server/scheduler/clients.h"
#include "tensorwell/server/scheduler/fill_task.h"
#include "tensorwell/server/scheduler/heavy_threads.h"

namespace tensorwell::server {

// One stream's state, and the steps that do its work and deliver its chunks. The scheduler decides
// when and on which thread each step runs. The scheduler's one mutex guards all of this, and a
// method that takes the lock releases it for a time.
struct StreamState : BlockOwner, std::enable_shared_from_this<StreamState> {
  using Lock = std::unique_lock<std::mutex>;

  // These tell the scheduler that another thread could begin a block, that the stream is about to
  // end, and that it has freed memory. They are called with the lock held.
  virtual void OnRunnable() = 0;
  virtual void OnEnding() = 0;
  virtual void OnMemoryFreed() = 0;

  // Stops the work. The sink later fails with the first reason given.
  void Abort(absl::Status reason);

  // Aborts the stream unless `result` is OK, and returns whether it was.
  bool Check(const absl::Status& result);

  // Whether a step is of use now, on a pool with this many threads.
  bool HasWork(int threads) const;

  // Runs one stage of the preparation. The last one replaces the preparation with its task.
  void Prepare(Lock& lock);

  // Fills a block that `blocks` has begun.
  void Fill(Block& block, Budget& budget, Lock& lock);

  // Hands the sink whatever it can take: the next chunks, or the failure.
  void Deliver(Lock& lock);

  uint64_t memory_bytes() const {
    return reservation.bytes() + task_memory.bytes() + sink_memory.bytes() + borrowed_bytes;
  }

  // Counts the bytes that its blocks borrow, or with a negative amount give back.
  void CountBorrowed(int64_t bytes);

  std::shared_ptr<ClientState> client;
  std::shared_ptr<ChunkSink> sink;
  Cancellation cancellation;
  absl::Status status;
  std::list<StreamPtr>::iterator place;           // Among the limiter's streams.
  std::optional<Clock::time_point> silent_since;  // Set until its request has arrived.

  Budget::Lease reservation;
  Budget::Lease task_memory;
  Budget::Lease sink_memory;
  uint64_t borrowed_bytes = 0;
  Lane lane = Lane::kPool;
  std::optional<Preparation> preparation;  // Set until it yields the task.
  std::optional<FillTask> task;            // Set from then until the stream ends.
  bool has_resources = false;              // Whichever of the two is set may run.

  size_t running = 0;  // Threads inside the preparation or `task->fill`.
  BlockQueue blocks;
  std::optional<Clock::time_point> sent_at;  // Set while the sink has a chunk.

  Turns::Ticket ticket{nullptr};
  bool counted = false;  // It counts against max_streams.
  bool had_turn = false;
  bool has_own_thread = false;  // That thread waits on `wake`.
  std::condition_variable wake;
  HeavyTurn heavy_turn;
  bool delivering = false;
  bool evicted = false;
  bool must_notify_eviction = false;
  bool ended = false;

 private:
  template <class Work>
  void RunCharged(Lock& lock, Work work);
  void End(Lock& lock, std::optional<Chunk> last);
};

}  // namespace tensorwell::server

#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>

#include "tensorwell/server/scheduler/block_queue.h"
#include "tensorwell/server/scheduler/budget.h"
#include "tensorwell/server/scheduler/clients.h"
#include "tensorwell/server/scheduler/fill_task.h"
#include "tensorwell/server/scheduler/heavy_threads.h"

namespace tensorwell::server {

// What the scheduler knows of one stream. Its one mutex guards all of it.
struct StreamState : BlockOwner, std::enable_shared_from_this<StreamState> {
  uint64_t memory_bytes() const {
    return reservation.bytes() + task_memory.bytes() + sink_memory.bytes() + block_bytes;
  }

  // Counts the bytes that its blocks borrow, or with a negative amount give back.
  void CountBorrowed(int64_t bytes) {
    block_bytes += bytes;
    client->block_bytes += bytes;
    client->group->block_bytes += bytes;
  }

  std::shared_ptr<ClientState> client;
  std::shared_ptr<ChunkSink> sink;
  Cancellation cancellation;
  absl::Status status;
  std::optional<std::list<StreamPtr>::iterator> place;  // From admission until it is closed.

  std::optional<Clock::time_point> silent_since;  // From admission until it has work.

  Budget::Lease reservation;
  Budget::Lease task_memory;
  Budget::Lease sink_memory;
  uint64_t block_bytes = 0;  // Borrowed.
  Lane lane = Lane::kPool;
  std::optional<Preparation> preparation;  // Until it yields the task.
  std::optional<FillTask> task;            // From then until the stream ends.
  bool has_resources = false;              // Whichever of the two it has may run.

  size_t running = 0;  // Threads inside the preparation or `task->fill`.
  BlockQueue blocks;
  std::optional<Clock::time_point> sent_at;  // Set while the sink has a chunk.

  Turns::Ticket ticket{nullptr};
  bool counted = false;  // Against max_streams.
  bool had_turn = false;
  bool has_own_thread = false;  // On a thread of its own, which waits on `wake`.
  std::condition_variable wake;
  HeavyTurn heavy_turn;
  bool delivering = false;
  bool evicted = false;
  bool must_notify_eviction = false;  // The sink has yet to be told.
  bool ended = false;
};

}  // namespace tensorwell::server

#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "tensorwell/server/scheduler/block_queue.h"
#include "tensorwell/server/scheduler/budget.h"
#include "tensorwell/server/scheduler/job.h"
#include "tensorwell/server/scheduler/turn_queue.h"

// What the scheduler knows of each stream and client. Its one mutex guards all of it.
namespace tensorwell::server {

struct StreamState;
using StreamPtr = std::shared_ptr<StreamState>;
using Turns = TurnQueue<StreamPtr>;

struct ClientState {
  std::string key;
  size_t open_streams = 0;
  size_t heavy_threads = 0;
  uint64_t block_bytes = 0;  // Borrowed.
  Turns::Line line;
};

struct StreamState : BlockOwner, std::enable_shared_from_this<StreamState> {
  uint64_t memory_bytes() const {
    return reservation.bytes() + job_memory.bytes() + sink_memory.bytes() + block_bytes;
  }

  std::shared_ptr<ClientState> client;
  std::shared_ptr<Sink> sink;
  Cancellation cancellation;
  absl::Status status;
  std::optional<std::list<StreamPtr>::iterator> place;  // From admission until it is closed.

  Budget::Lease reservation;
  Budget::Lease job_memory;
  Budget::Lease sink_memory;
  uint64_t block_bytes = 0;  // Borrowed.
  Lane lane = Lane::kPool;
  std::optional<Preparation> preparation;  // Until it yields the job.
  std::optional<Job> job;                  // From then until the stream ends.
  bool provided = false;                   // Whichever of the two it has may run.

  size_t running = 0;  // Threads inside the preparation or `job->fill`.
  BlockQueue blocks;
  std::optional<Clock::time_point> sent_at;  // Set while the sink has a chunk.

  Turns::Ticket ticket{nullptr};
  bool counted = false;  // Against max_streams.
  bool had_turn = false;
  bool alone = false;  // On a thread of its own, which waits on `wake`.
  std::condition_variable wake;
  bool delivering = false;
  bool evicted = false;
  bool owed_eviction = false;  // The sink has yet to be told.
  bool ended = false;
};

}  // namespace tensorwell::server

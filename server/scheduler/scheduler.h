#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "tensorwell/server/scheduler/client_id.h"
#include "tensorwell/server/scheduler/fill_task.h"
#include "tensorwell/server/scheduler/limits.h"

namespace tensorwell::server {

// One call's place in the scheduler. Thread-safe.
class StreamHandle {
 public:
  virtual ~StreamHandle() = default;

  // Gives the stream its work. Call it at most once.
  virtual void Start(Preparation preparation) = 0;

  // Reports that the sink can take another chunk.
  virtual void Sent() = 0;

  // Stops the work. Unless the stream has ended, the sink then fails with the first status given.
  virtual void Cancel(absl::Status status) = 0;

  // Lets go of the sink. Call it once the stream has ended, and its last chunk has left.
  virtual void Close() = 0;
};

struct SchedulerStats {
  uint64_t streams = 0;  // Admitted, and not yet closed.
  uint64_t heavy_streams = 0;
  uint64_t budget_used_bytes = 0;
  uint64_t evictions = 0;      // For going unread.
  uint64_t displacements = 0;  // To make room for another client.
  uint64_t clients = 0;
};

// Makes the blocks of many streams on a fixed pool, within one memory budget. One client may use
// it all, but gives way when another comes: see turn_queue.h and fair_share.h. Clients are charged
// the CPU time that their work takes, whatever was estimated. A failed allocation fails only its
// own stream.
// Nothing here depends on gRPC, so ThreadSanitizer can check it.
class Scheduler {
 public:
  Scheduler(int threads, const Limits& limits);

  // Cancels the streams that remain, and waits for its threads.
  ~Scheduler();

  // Reserves a place for a call before its request is read, or returns UNAVAILABLE, naming the
  // limit. Until the stream is started, it is the first to be evicted. Streams with the same
  // `client` have one share between them.
  absl::StatusOr<std::shared_ptr<StreamHandle>> Open(std::shared_ptr<ChunkSink> sink,
                                                     const ClientId& client);

  // Waits until no stream is open, or `deadline` has passed.
  void AwaitIdle(Clock::time_point deadline);

  // Calls AwaitIdle, and then cancels the rest and refuses new ones. Returns how many it cancelled.
  uint64_t Drain(Clock::time_point deadline);

  SchedulerStats stats() const;

 private:
  class Core;
  std::shared_ptr<Core> core_;  // Shared with streams and chunks, which may outlive this.
};

}  // namespace tensorwell::server

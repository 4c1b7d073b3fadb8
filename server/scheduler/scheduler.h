#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "tensorwell/server/scheduler/job.h"
#include "tensorwell/server/scheduler/limits.h"

namespace tensorwell::server {

// One call's place in the scheduler. Thread-safe.
class Stream {
 public:
  virtual ~Stream() = default;

  // Call one of these, once. A refusal goes to the sink: UNAVAILABLE, naming the limit.
  virtual void Start(Job job) = 0;
  virtual void Start(Preparation preparation) = 0;

  // The sink can take another chunk.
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
  uint64_t evictions = 0;
};

// Makes the blocks of many streams on a fixed pool, within one memory budget. Streams take turns,
// a block each, and a new stream's first turn comes early. No stream waits for another's memory.
// Nothing here depends on gRPC, so ThreadSanitizer can check it.
class Scheduler {
 public:
  Scheduler(int threads, const Limits& limits);

  // Cancels the streams that remain, and waits for its threads.
  ~Scheduler();

  std::shared_ptr<Stream> Open(std::shared_ptr<Sink> sink);

  // Refuses new streams from now on, waits until the others have closed or `deadline` has passed,
  // and cancels the rest. Returns how many those were.
  uint64_t Drain(Clock::time_point deadline);

  SchedulerStats stats() const;

 private:
  class Core;
  std::shared_ptr<Core> core_;  // Shared with streams and chunks, which may outlive this.
};

}  // namespace tensorwell::server

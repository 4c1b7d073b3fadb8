#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/server/scheduler/budget.h"
#include "tensorwell/server/scheduler/fair_share.h"
#include "tensorwell/server/scheduler/limits.h"
#include "tensorwell/server/scheduler/stream_state.h"

namespace tensorwell::server {

// Holds the streams to --max-streams, --max-heavy-streams and --memory-budget. To make room, it
// evicts a stream that has sent no request, or else streams of a client that has more than its
// share. A refusal is UNAVAILABLE, and names the flag. Not thread-safe.
class StreamLimiter {
 public:
  using Evictor = std::function<void(StreamState& victim, const absl::Status& reason)>;

  // `limits` and `budget` must outlive this.
  StreamLimiter(const Limits& limits, Budget& budget, Evictor evict)
      : limits_(limits), budget_(budget), evict_(std::move(evict)) {}

  // The streams between Enter and Close, the oldest first.
  const std::list<StreamPtr>& streams() const { return streams_; }

  // Counts the stream until Leave, and reserves its blocks.
  absl::Status Enter(StreamState& stream);
  void Leave(StreamState& stream);
  void Close(StreamState& stream);

  // Sets the stream's leases for parameters and for its sink. False if the memory is on its way
  // back from evicted streams: ask again when some is released.
  absl::StatusOr<bool> Charge(StreamState& stream, uint64_t task_bytes, uint64_t sink_bytes);

  // Call this before a stream borrows `bytes` for a block. An eviction frees memory only later, so
  // this block may still be small.
  void MakeRoomForBlock(StreamState& stream, uint64_t bytes);

  // Call this before a stream starts a thread of its own.
  absl::Status MakeRoomForThread(StreamState& stream);

 private:
  struct Limit {
    std::string_view flag;
    std::string value;
  };
  using Measure = uint64_t (*)(const StreamState&);
  struct Holdings {
    std::vector<StreamState*> streams;
    std::vector<Claim> claims;  // One for each stream.
  };

  Limit MemoryLimit() const;
  static absl::Status Overloaded(const Limit& limit);

  Holdings MeasureHoldings(Measure measure) const;

  // Both return the last victim, or null if there is none.
  StreamState* TakePlace(const StreamState& asker, Measure measure, const Limit& limit);
  StreamState* Displace(const Holdings& holdings, const Claim& wanted, uint64_t shortfall,
                        const Limit& limit);
  void Evict(StreamState& victim, std::string_view cause, const Limit& limit);
  bool FreeMemory(const StreamState& asker, uint64_t wanted, uint64_t free);

  const Limits& limits_;
  Budget& budget_;
  const Evictor evict_;
  std::list<StreamPtr> streams_;
  uint64_t counted_ = 0;
};

}  // namespace tensorwell::server

#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <set>

#include "absl/status/status.h"
#include "tensorwell/server/scheduler/client_id.h"
#include "tensorwell/server/scheduler/limits.h"

namespace tensorwell::server {

// Bounds the memory of requests that are still arriving, by reading only a few at once. gRPC shows
// a request only when it is whole, so any that is being read may be of the largest size, while one
// that is not being read stays with its sender. Most requests hold a slot for microseconds.
//
// A call that will never send its request looks like any other until it has held a slot for a
// while. Two rules keep such calls from delaying others:
// - The last free slot is kept for a group that has none.
// - While silent calls are being evicted, the calls that have waited longest are probably silent
//   too. So the newest go first, and a group's last slot is kept for a new call.
// Thread-safe.
class UploadSlots {
 public:
  static constexpr size_t kSlots = 5;
  static constexpr size_t kSlotsPerConnection = 2;

  // Its methods are called with no lock held.
  class Request {
   public:
    virtual ~Request() = default;
    virtual void BeginReading() = 0;
    // Asks a slow request to end its call, because another request is waiting.
    virtual void OnTooSlow(const absl::Status& reason) = 0;
  };

  struct Entry {
    std::shared_ptr<Request> request;
    ClientId client;  // The member is the connection, even for a named client.
    // The client need not send, so any waiter may evict it after kGraceTime.
    bool may_idle = false;
  };

  // After `stall_timeout`, even a request of the same connection may evict a slow one.
  explicit UploadSlots(Duration stall_timeout) : stall_timeout_(stall_timeout) {}

  // Begins reading, and returns true, if there is a slot to spare now.
  bool TryEnter(Entry entry, Clock::time_point now) { return Enter(std::move(entry), now, false); }

  // The same, but otherwise it begins when its turn comes.
  bool Enter(Entry entry, Clock::time_point now, bool wait = true);

  // Call this from time to time while any request waits. It may evict one slow request.
  void EvictSlow(Clock::time_point now);

  // Gives up the request's slot or its turn, if it has either.
  void Leave(const Request& request, Clock::time_point now);

 private:
  struct Upload : Entry {
    Clock::time_point since = {};
    bool was_slow = false;  // Its connection's last request was evicted.
    bool evicted = false;
  };
  using Uploads = std::list<Upload>;

  size_t GroupSlots(const Upload& upload) const;
  size_t ConnectionSlots(const Upload& upload) const;
  bool HasRoom(const Upload& upload, Clock::time_point now) const;
  bool MayEvict(const Upload& waiter, const Upload& reader, Clock::time_point now) const;
  Uploads::iterator NextWaiter(Clock::time_point now);

  const Duration stall_timeout_;
  std::mutex mutex_;
  Uploads reading_;  // The oldest first, in both.
  Uploads waiting_;
  std::set<ClientId> slow_connections_;
  Clock::time_point next_check_ = {};
  Clock::time_point evicting_until_ = {};
};

}  // namespace tensorwell::server

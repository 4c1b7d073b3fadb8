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

// Bounds the memory of requests that are still arriving. A transport shows a request only when it
// is whole, so any that is being read may be of the largest size, while one that is not read stays
// with its sender. So only a few are read at once. For most that takes microseconds.
//
// Until it has had its place for a while, a call that will never send looks like any other. So the
// last free place is kept for a group that has none. And while such calls are being evicted, those
// that have waited longest may be more of the same: the newest then go first, and the last place
// that a group can have is kept for a new call. Thread-safe.
class UploadSlots {
 public:
  static constexpr size_t kSlots = 5;
  static constexpr size_t kSlotsPerConnection = 2;

  // Its methods come with no lock held.
  class Request {
   public:
    virtual ~Request() = default;
    virtual void BeginReading() = 0;
    // It should leave, as another is waiting.
    virtual void GiveWay(const absl::Status& reason) = 0;
  };

  struct Entry {
    std::shared_ptr<Request> request;
    ClientId client;        // Its member is its connection, whatever its group.
    bool may_idle = false;  // It may never come, so anyone waits only kGraceTime for it.
  };

  // A request keeps its place from its own connection for `stall_timeout`.
  explicit UploadSlots(Duration stall_timeout) : stall_timeout_(stall_timeout) {}

  // Begins reading, and returns true, if there is a place to spare now.
  bool TryEnter(Entry entry, Clock::time_point now) { return Enter(std::move(entry), now, false); }

  // The same, but otherwise it begins when its turn comes.
  bool Enter(Entry entry, Clock::time_point now, bool wait = true);

  // Call this from time to time while any request waits. It asks a slow one to give way.
  void EvictSlow(Clock::time_point now);

  // Gives up the request's place or its turn, if it has either.
  void Leave(const Request& request, Clock::time_point now);

 private:
  struct Visit : Entry {
    Clock::time_point since = {};
    bool was_slow = false;  // Its connection's last request had to give way.
    bool pressed = false;
  };
  using Visits = std::list<Visit>;

  size_t GroupSlots(const Visit& visit) const;
  size_t ConnectionSlots(const Visit& visit) const;
  bool HasRoom(const Visit& visit, Clock::time_point now) const;
  bool MayEvict(const Visit& waiter, const Visit& reader, Clock::time_point now) const;
  Visits::iterator NextWaiter(Clock::time_point now);

  const Duration stall_timeout_;
  std::mutex mutex_;
  Visits reading_;  // The oldest first, in both.
  Visits waiting_;
  std::set<ClientId> slow_connections_;
  Clock::time_point next_press_ = {};
  Clock::time_point evicting_until_ = {};
};

}  // namespace tensorwell::server

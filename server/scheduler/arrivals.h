#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/status.h"
#include "tensorwell/server/scheduler/limits.h"

namespace tensorwell::server {

// Bounds the memory of requests that are still arriving. A transport shows a request only when it
// is whole, so any that is being read may be of the largest size, while one that is not read stays
// with its sender. So only a few are read at once. For most that takes microseconds. Thread-safe.
class Arrivals {
 public:
  static constexpr size_t kPlaces = 4;
  static constexpr size_t kPlacesPerClient = 2;
  // How long a request may keep its place from a client that has none.
  static constexpr Duration kPatience{2000};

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
    std::string client;
    bool may_idle = false;  // It may never come, so even its own client waits only kPatience.
  };

  // A request keeps its place from its own client for `stall_timeout`.
  explicit Arrivals(Duration stall_timeout) : stall_timeout_(stall_timeout) {}

  // Begins reading, and returns true, if there is a place now.
  bool TryEnter(Entry entry) { return Enter(std::move(entry), /*wait=*/false); }

  // The same, but otherwise it begins when its turn comes.
  bool Enter(Entry entry, bool wait = true);

  // Call this from time to time while `request` waits. It asks a slow one to give way.
  void Press(const Request& request, Clock::time_point now);

  // Gives up the request's place or its turn, if it has either.
  void Leave(const Request& request);

 private:
  struct Visit : Entry {
    Clock::time_point since = {};
    bool pressed = false;
  };

  size_t PlacesOf(const std::string& client) const;

  const Duration stall_timeout_;
  std::mutex mutex_;
  std::list<Visit> reading_;  // The oldest first, in both.
  std::list<Visit> waiting_;
};

}  // namespace tensorwell::server

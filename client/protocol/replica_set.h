#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/client/grpc/resolver.h"
#include "tensorwell/client/grpc/transport.h"
#include "tensorwell/client/options.h"
#include "tensorwell/core/cancellation.h"

namespace tensorwell::client_internal {

using Clock = std::chrono::steady_clock;

// One address of a server, with what a client's calls have learnt of it.
struct Replica {
  std::string address;  // Numeric, or a Unix socket.
  std::string label;    // For messages: "localhost:50051 (127.0.0.1)".
  std::shared_ptr<Channel> channel;

  std::atomic<bool> heard = false;    // It has answered at some time.
  std::atomic<bool> suspect = false;  // It has failed, and not answered since.
  std::atomic<Clock::time_point> last_probe = Clock::time_point();
};

// A name that the user gave, and what it stands for now.
struct NamedServer {
  std::string name;
  std::vector<std::shared_ptr<Replica>> replicas = {};
  absl::Status lookup = {};  // Why there are no replicas.
};

// A client's servers. Names are looked up in the background, and again as they age. Thread-safe.
class ReplicaSet {
 public:
  using Servers = std::shared_ptr<const std::vector<NamedServer>>;

  ReplicaSet(const std::vector<Endpoint>& endpoints, RemoteOptions options, Resolver resolver);

  const RemoteOptions& options() const { return options_; }

  // Waits for the names' first look-ups, up to the connect timeout or two seconds, whichever is
  // longer. Fails only when cancelled.
  absl::Status AwaitFirstLookups(const Cancellation* cancellation);

  // The latest results, without waiting. Starts look-ups for those older than `max_age`.
  Servers Snapshot(Clock::duration max_age);

  // Differs from call to call, to spread them over the replicas.
  size_t NextRotation() { return rotation_.fetch_add(1, std::memory_order_relaxed); }

 private:
  using Addresses = absl::StatusOr<std::vector<std::string>>;
  struct Lookup {
    Endpoint endpoint;
    bool numeric = false;
    std::shared_future<Addresses> running = {};
    Clock::time_point finished = {};
  };

  void StartLookup(Lookup& lookup) const;
  void Apply(size_t index, const Addresses& addresses);

  const RemoteOptions options_;
  const Resolver resolver_;
  const Clock::time_point created_ = Clock::now();
  std::vector<std::shared_future<Addresses>> first_lookups_;
  std::atomic<size_t> rotation_;

  std::mutex mutex_;
  std::vector<Lookup> lookups_;  // In the order of `servers_`.
  Servers servers_;
};

// How often a wait looks at its cancellation and its timers.
inline constexpr std::chrono::milliseconds kTick(20);

// How long the result of a look-up serves while all is well.
inline constexpr std::chrono::seconds kLookupLifetime(30);

inline absl::Status CancelledStatus() { return absl::CancelledError("the call was cancelled"); }

}  // namespace tensorwell::client_internal

#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/client/protocol/network.h"
#include "tensorwell/core/base/address.h"

namespace tensorwell::client_internal {

using internal::Endpoint;

// How long the result of a look-up serves while all is well.
inline constexpr std::chrono::seconds kLookupLifetime(30);

// Even a read with no time to connect gets one try, with this long for its look-up or handshake.
inline constexpr std::chrono::milliseconds kLeastConnectTime = std::chrono::seconds(2);

// How often to ask AwaitsFirstLookups, since no event tells of a look-up's end.
inline constexpr std::chrono::milliseconds kLookupTick(1);

// A driver's own handle for a replica's connection, if it wants one.
class Channel;

// One address of a server, with what a client's sessions have learnt of it.
struct Replica {
  Endpoint endpoint;  // Numeric, or a Unix socket.
  Endpoint named;     // What the user gave for it.
  std::string label;  // For messages: "localhost:50051 (127.0.0.1)".
  std::shared_ptr<Channel> channel;

  std::atomic<bool> has_answered = false;
  std::atomic<bool> suspect = false;  // It has failed, and not answered since.
  std::atomic<Clock::time_point> last_health_check = Clock::time_point();
};

// A name that the user gave, and what it stands for now.
struct NamedServer {
  std::string name;
  std::vector<std::shared_ptr<Replica>> replicas = {};
  absl::Status lookup = {};  // Why there are no replicas.
};

// A client's servers. Their names are looked up on first use, and again as they age. Thread-safe.
class ReplicaSet {
 public:
  using Servers = std::shared_ptr<const std::vector<NamedServer>>;
  using Addresses = absl::StatusOr<std::vector<std::string>>;

  struct Driver {
    // Starts to look for a host's IP addresses, and does not wait.
    std::function<std::future<Addresses>(const std::string& host)> look_up;
    std::function<std::shared_ptr<Channel>(const Replica& replica)> open_channel = {};
    size_t first_rotation = 0;  // Clients should start at different replicas.
  };

  ReplicaSet(const std::vector<Endpoint>& endpoints, Driver driver);

  // The latest results, without waiting. Starts look-ups for those older than `max_age`.
  Servers Snapshot(Clock::time_point now, Clock::duration max_age);

  // Whether a name's first look-up is still running, and still worth waiting for.
  bool AwaitsFirstLookups(Clock::time_point now, std::chrono::milliseconds connect_timeout);

  // Differs from session to session, to spread them over the replicas.
  size_t NextRotation() { return rotation_.fetch_add(1, std::memory_order_relaxed); }

 private:
  struct Lookup {
    Endpoint endpoint;
    bool numeric = false;
    std::future<Addresses> running = {};
    Clock::time_point started = {};
    std::optional<Clock::time_point> finished = {};
  };

  void Refresh(Clock::time_point now, Clock::duration max_age);
  void Apply(size_t index, const Addresses& addresses);

  const Driver driver_;
  std::atomic<size_t> rotation_;

  std::mutex mutex_;
  std::vector<Lookup> lookups_;  // In the order of `servers_`.
  Servers servers_;
};

}  // namespace tensorwell::client_internal

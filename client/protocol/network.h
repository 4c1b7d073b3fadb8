#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "tensorwell/client/protocol/wire.h"

// All that passes between the protocol's state machine and its driver.
namespace tensorwell::client_internal {

// Only its types are used here: the time comes from the driver.
using Clock = std::chrono::steady_clock;

struct Replica;

enum class Method : uint8_t {
  kGenerateTensor,
  kGenerateTensors,
  kStreamDigest,
  kGetServerInfo,
  kHealthCheck,
};

// Never zero, and never used twice by one Network.
using CallId = uint64_t;

// What a driver reports: a message of a call, or its end.
struct CallEvent {
  CallId call = 0;
  std::optional<absl::Status> end = {};
  Pieces message = {};
  // If set, it keeps the message alive, which is then not copied to wait for its turn. Otherwise
  // the message need last only until the event has been handled.
  std::shared_ptr<const void> owner = {};
};

// What the state machine asks of a driver. No method waits.
class Network {
 public:
  virtual ~Network() = default;

  // Sends the request, and asks for the first message.
  virtual CallId Start(const Replica& replica, Method method, std::string request) = 0;

  // After a message, these ask for the next one, or for the end. Until then no message of the call
  // is reported, and flow control stops the server.
  virtual void Read(CallId call) = 0;
  virtual void Finish(CallId call) = 0;

  // Cancels the call. Any later event of it is ignored. Does nothing to one that has ended.
  virtual void Abandon(CallId call) = 0;

  // Gives later calls a new connection, which a proxy may lead to another server. Calls in progress
  // keep theirs.
  virtual void Reconnect(const Replica& replica) = 0;

  // What has crossed the replica's connections, in either direction. Zero if that is unknown.
  virtual uint64_t BytesExchanged(const Replica& replica) = 0;

  virtual Clock::time_point Now() = 0;
  virtual double Jitter() = 0;  // In [0, 1).
};

}  // namespace tensorwell::client_internal

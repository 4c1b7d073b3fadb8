#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "tensorwell/client/grpc/resolver.h"
#include "tensorwell/client/options.h"
#include "tensorwell/client/protocol/chunk_parser.h"

// Calls that send and receive raw bytes. This is the client's only use of gRPC.
namespace tensorwell::client_internal {

enum class Method : uint8_t {
  kGenerateTensor,
  kGenerateTensors,
  kDigestTensor,
  kStreamDigest,
  kGetServerInfo,
  kHealthCheck,
};

// A connection to one address, made on first use and remade when lost. Thread-safe.
class Channel;

// `address` is a numeric "host:port", or "unix:PATH". `named` is what the user gave for it.
std::shared_ptr<Channel> OpenChannel(const std::string& address, const Endpoint& named,
                                     const RemoteOptions& options);

// Gives later calls a new connection, which a proxy may lead to another server. Calls in progress
// keep theirs.
void Reconnect(Channel& channel);

using CallId = uint64_t;

// Runs any number of calls on the thread that polls it, and starts no thread of its own.
class Poller {
 public:
  struct Event {
    CallId call = 0;
    std::optional<absl::Status> end = {};  // The call's last event.
    Pieces message = {};                   // Otherwise. Valid until the next Poll.
  };

  Poller();
  Poller(const Poller&) = delete;
  Poller& operator=(const Poller&) = delete;
  ~Poller();  // Cancels what is left.

  // Sends the request, and asks for the first message.
  CallId Start(const Channel& channel, Method method, std::string_view request);

  // After a message, ask for the next one, or for the end. Until then the call stands still, and
  // flow control stops the server.
  void Read(CallId call);
  void Finish(CallId call);

  // Cancels the call, which has no more events. Does nothing to one that has ended.
  void Abandon(CallId call);

  // The next event, if one comes in time.
  std::optional<Event> Poll(std::chrono::milliseconds timeout);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tensorwell::client_internal

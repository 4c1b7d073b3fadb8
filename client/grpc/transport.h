#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "tensorwell/client/driver/system.h"
#include "tensorwell/client/options.h"
#include "tensorwell/client/protocol/network.h"
#include "tensorwell/client/protocol/replica_set.h"

// Calls that send and receive raw bytes. This is the C++ client's only use of gRPC.
namespace tensorwell::client_internal {

// A connection to the replica, made on first use and remade when lost. Thread-safe.
std::shared_ptr<Channel> OpenChannel(const Replica& replica, const RemoteOptions& options);

// Runs any number of calls on the thread that polls it, and starts no thread of its own. Destroying
// it cancels those that are left.
class GrpcNetwork : public SystemNetwork {
 public:
  static std::unique_ptr<GrpcNetwork> Create();

  // The next event, if one comes in time. Its message is valid until the next Poll.
  virtual std::optional<CallEvent> Poll(std::chrono::milliseconds timeout) = 0;
};

}  // namespace tensorwell::client_internal

#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "tensorwell/client/protocol/network.h"
#include "tensorwell/client/protocol/replica_set.h"

// What every driver takes from the operating system.
namespace tensorwell::client_internal {

// Gives a host's IP addresses. It may block.
using Resolver = std::function<ReplicaSet::Addresses(const std::string& host)>;

ReplicaSet::Addresses ResolveWithSystem(const std::string& host);

// Runs each look-up on a thread of its own, and starts at a random replica.
ReplicaSet::Driver SystemReplicaDriver(Resolver resolver = ResolveWithSystem);

// The bytes that this process's open TCP connections to a numeric address have received, and had
// acknowledged. gRPC shows only whole messages, and on a slow link one takes many seconds. Smaller
// chunks would not do instead, as a request is always one message. Zero where the system does not
// tell. It looks at every descriptor, so ask rarely.
uint64_t BytesExchangedWith(const Endpoint& endpoint);

// The part of a Network that is the same for every transport.
class SystemNetwork : public Network {
 public:
  uint64_t BytesExchanged(const Replica& replica) final {
    return BytesExchangedWith(replica.endpoint);
  }
  Clock::time_point Now() final { return Clock::now(); }
  double Jitter() final;
};

}  // namespace tensorwell::client_internal

#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "tensorwell/client/options.h"
#include "tensorwell/client/protocol/network.h"
#include "tensorwell/client/protocol/replica_set.h"

// How gRPC is set up, as data that its C++ and Python libraries both take.
namespace tensorwell::client_internal {

struct ChannelSettings {
  std::string target;  // A URI.
  std::vector<std::pair<std::string, std::variant<int, std::string>>> arguments;
};

// Of `options`, it reads the connect timeout and the TLS server name.
ChannelSettings SettingsFor(const Replica& replica, const RemoteOptions& options);

std::string_view PathOf(Method method);

// Whether the call carries the client's token.
inline bool NeedsToken(Method method) { return method != Method::kHealthCheck; }

}  // namespace tensorwell::client_internal

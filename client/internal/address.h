#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace tensorwell::client_internal {

// A server as the user named it.
struct Endpoint {
  std::string host;  // Without brackets.
  uint16_t port = 0;

  // "host:port" or "[::1]:port".
  std::string ToString() const;

  // Whether `host` is an IP address, and so needs no look-up.
  bool numeric() const;

  friend bool operator==(const Endpoint&, const Endpoint&) = default;
};

// Splits each entry at commas, and drops repeats. The port defaults to the server's, and the host
// to loopback.
absl::StatusOr<std::vector<Endpoint>> ParseEndpoints(const std::vector<std::string>& servers);

// Gives a host's IP addresses. It may block, and is called on a thread of its own.
using Resolver = std::function<absl::StatusOr<std::vector<std::string>>(const std::string& host)>;

absl::StatusOr<std::vector<std::string>> ResolveWithSystem(const std::string& host);

}  // namespace tensorwell::client_internal

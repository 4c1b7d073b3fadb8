#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

// Addresses as people type them, for the server, the C++ client and Python.
namespace tensorwell::internal {

// What the text says, with no defaults: a Unix socket, or else a host and a port.
struct Address {
  std::optional<std::string> socket_path = {};
  std::string host = {};  // Without brackets. May be empty.
  std::optional<uint16_t> port = {};
};

// Reads "host:port", "[::1]:port", either part alone, or "unix:PATH". An error's message says only
// what is wrong, as in "has a malformed host".
absl::StatusOr<Address> ParseAddress(std::string_view text);

// A host and a port, or a Unix socket.
struct Endpoint {
  std::string host = {};  // Without brackets.
  uint16_t port = 0;
  std::string socket_path = {};

  bool is_socket() const { return !socket_path.empty(); }

  // "host:port", "[::1]:port" or "unix:PATH". gRPC reads the last as a URI, so escape it first.
  std::string ToString() const;

  // Whether `host` is an IP address, or this is a socket, and so needs no look-up.
  bool numeric() const;

  friend bool operator==(const Endpoint&, const Endpoint&) = default;
};

// Servers to call. Splits each entry at commas, and drops repeats. The port defaults to the
// server's, and the host to loopback.
absl::StatusOr<std::vector<Endpoint>> ParseEndpoints(const std::vector<std::string>& servers);

// Where to listen. Both parts must be given, and port 0 stands for any. Errors name `flag`.
absl::StatusOr<Endpoint> ParseListenEndpoint(std::string_view flag, std::string_view text);

}  // namespace tensorwell::internal

#include "tensorwell/client/grpc/traffic.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <optional>
#include <system_error>

#include "absl/strings/numbers.h"
#include "tensorwell/core/base/address.h"

namespace tensorwell::client_internal {
namespace {

// Linux's tcp_info, of which the C library's header stops short of these two.
struct TcpCounts {
  std::array<std::byte, 120> earlier_fields;
  uint64_t bytes_acked;
  uint64_t bytes_received;
};

// IPv4 is mapped into IPv6, as it is on gRPC's sockets wherever the system has both.
struct Remote {
  std::array<uint8_t, 16> host = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF};
  uint16_t port = 0;

  uint8_t* ipv4_host() { return &host[12]; }
  friend bool operator==(const Remote&, const Remote&) = default;
};

std::optional<Remote> ParseRemote(const std::string& text) {
  const absl::StatusOr<internal::Address> address = internal::ParseAddress(text);
  if (!address.ok()) return std::nullopt;
  Remote remote{.port = address->port.value_or(0)};
  const std::string host = address->host.substr(0, address->host.find('%'));
  const bool numeric = inet_pton(AF_INET, host.c_str(), remote.ipv4_host()) == 1 ||
                       inet_pton(AF_INET6, host.c_str(), remote.host.data()) == 1;
  return numeric ? std::optional(remote) : std::nullopt;
}

std::optional<Remote> RemoteOf(int descriptor) {
  sockaddr_in6 ipv6{};
  socklen_t size = sizeof(ipv6);
  if (getpeername(descriptor, reinterpret_cast<sockaddr*>(&ipv6), &size) != 0) return std::nullopt;
  Remote remote;
  if (ipv6.sin6_family == AF_INET6) {
    std::memcpy(remote.host.data(), &ipv6.sin6_addr, sizeof(ipv6.sin6_addr));
    remote.port = ntohs(ipv6.sin6_port);
  } else if (ipv6.sin6_family == AF_INET) {
    sockaddr_in ipv4{};
    std::memcpy(&ipv4, &ipv6, sizeof(ipv4));
    std::memcpy(remote.ipv4_host(), &ipv4.sin_addr, sizeof(ipv4.sin_addr));
    remote.port = ntohs(ipv4.sin_port);
  } else {
    return std::nullopt;
  }
  return remote;
}

}  // namespace

uint64_t BytesExchangedWith(const std::string& address) {
  const std::optional<Remote> wanted = ParseRemote(address);
  if (!wanted) return 0;
  uint64_t bytes = 0;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end;
       !error && entry != end; entry.increment(error)) {
    int descriptor = 0;
    TcpCounts counts{};
    socklen_t size = sizeof(counts);
    if (absl::SimpleAtoi(entry->path().filename().native(), &descriptor) &&
        RemoteOf(descriptor) == wanted &&
        getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &counts, &size) == 0) {
      bytes += counts.bytes_acked + counts.bytes_received;
    }
  }
  return bytes;
}

}  // namespace tensorwell::client_internal

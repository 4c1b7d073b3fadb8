#include "tensorwell/client/driver/system.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <filesystem>
#include <future>
#include <memory>
#include <optional>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"

namespace tensorwell::client_internal {
namespace {

// Linux's tcp_info, of which the C library's header stops short of these two.
struct TcpCounts {
  std::array<std::byte, 120> earlier_fields;
  uint64_t bytes_acked;
  uint64_t bytes_received;
};

// Absent unless it is an IP address.
std::optional<Endpoint> ToEndpoint(const sockaddr* address, socklen_t size) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> service{};
  int port = 0;
  if (getnameinfo(address, size, host.data(), host.size(), service.data(), service.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0 ||
      !absl::SimpleAtoi(service.data(), &port)) {
    return std::nullopt;
  }
  return Endpoint{host.data(), static_cast<uint16_t>(port)};
}

std::optional<Endpoint> PeerOf(int descriptor) {
  sockaddr_storage storage{};
  socklen_t size = sizeof(storage);
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  return getpeername(descriptor, address, &size) == 0 ? ToEndpoint(address, size) : std::nullopt;
}

}  // namespace

ReplicaSet::Addresses ResolveWithSystem(const std::string& host) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
    return absl::UnavailableError(
        absl::StrFormat("the name does not resolve (%s)", gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);

  std::vector<std::string> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    if (const auto endpoint = ToEndpoint(entry->ai_addr, entry->ai_addrlen)) {
      addresses.push_back(endpoint->host);
    }
  }
  return addresses;
}

ReplicaSet::Driver SystemReplicaDriver(Resolver resolver) {
  auto look_up = [resolver = std::move(resolver)](const std::string& host) {
    std::packaged_task<ReplicaSet::Addresses(const std::string&)> task(resolver);
    std::future<ReplicaSet::Addresses> addresses = task.get_future();
    // It is detached, as a look-up cannot be cancelled, and nothing should have to wait for one.
    std::thread(std::move(task), host).detach();
    return addresses;
  };
  return {.look_up = std::move(look_up), .first_rotation = std::random_device()()};
}

uint64_t BytesExchangedWith(const Endpoint& endpoint) {
  if (endpoint.is_socket()) return 0;
  // This spells the address as the system does. gRPC may reach IPv4 through an IPv6 socket.
  const ReplicaSet::Addresses spelt = ResolveWithSystem(endpoint.host);
  if (!spelt.ok() || spelt->empty()) return 0;
  const Endpoint plain{spelt->front(), endpoint.port};
  const Endpoint mapped{"::ffff:" + plain.host, endpoint.port};

  uint64_t bytes = 0;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end;
       !error && entry != end; entry.increment(error)) {
    int descriptor = 0;
    if (!absl::SimpleAtoi(entry->path().filename().native(), &descriptor)) continue;
    TcpCounts counts{};
    socklen_t size = sizeof(counts);
    if (const std::optional<Endpoint> peer = PeerOf(descriptor);
        (peer == plain || peer == mapped) &&
        getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &counts, &size) == 0) {
      bytes += counts.bytes_acked + counts.bytes_received;
    }
  }
  return bytes;
}

double SystemNetwork::Jitter() { return static_cast<double>(std::random_device()()) / 0x1p32; }

}  // namespace tensorwell::client_internal

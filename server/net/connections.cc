#include "tensorwell/server/net/connections.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "tensorwell/server/net/socket.h"
#include "tensorwell/server/scheduler/fair_share.h"
#include "tensorwell/server/telemetry/log.h"

namespace tensorwell::server {
namespace {

constexpr std::chrono::seconds kWarningInterval{10};

ino_t SocketOf(int fd) {
  struct stat file{};
  return fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

Peer InternetPeer(int family, const void* address, in_port_t port) {
  char host[INET6_ADDRSTRLEN] = "";
  inet_ntop(family, address, host, sizeof(host));
  return {host, std::to_string(ntohs(port))};
}

std::string AddressOf(const Peer& peer) { return peer.host + " " + peer.port; }

}  // namespace

// "ipv4:HOST:PORT", or "ipv6:%5BHOST%5D:PORT", where an escaped zone may follow the host.
Peer Peer::OfCall(std::string_view uri) {
  constexpr std::string_view kIpv4 = "ipv4:";
  constexpr std::string_view kIpv6 = "ipv6:%5B";
  if (!uri.starts_with(kIpv4) && !uri.starts_with(kIpv6)) return {"unix", ""};
  uri.remove_prefix(uri.starts_with(kIpv4) ? kIpv4.size() : kIpv6.size());
  const size_t colon = uri.rfind(':');
  return {std::string(uri.substr(0, std::min(colon, uri.find('%')))),
          std::string(uri.substr(colon + 1))};
}

Peer Peer::OfSocket(int fd) {
  sockaddr_storage peer{};
  socklen_t size = sizeof(peer);
  getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &size);
  if (peer.ss_family == AF_INET) {
    const auto& v4 = reinterpret_cast<const sockaddr_in&>(peer);
    return InternetPeer(AF_INET, &v4.sin_addr, v4.sin_port);
  }
  if (peer.ss_family == AF_INET6) {
    const auto& v6 = reinterpret_cast<const sockaddr_in6&>(peer);
    return IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr)
               ? InternetPeer(AF_INET, &v6.sin6_addr.s6_addr[12], v6.sin6_port)
               : InternetPeer(AF_INET6, &v6.sin6_addr, v6.sin6_port);
  }
  ucred process{};
  size = sizeof(process);
  getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &process, &size);
  return {"process " + std::to_string(process.pid) + " of " + std::to_string(process.uid), ""};
}

bool Connections::Admit(int fd) {
  const Peer peer = Peer::OfSocket(fd);
  const Clock::time_point now = Clock::now();
  // A call cannot be traced to its Unix connection, so the socket's permissions authenticate it.
  Connection connection{fd, SocketOf(fd), AddressOf(peer), peer.group(), now, peer.port.empty()};
  const std::lock_guard lock(mutex_);
  if (const auto closed = by_descriptor_.find(fd); closed != by_descriptor_.end()) {
    Forget(closed->second);
  }
  if (!MakeRoom(connection.group, now)) return false;
  const auto added = connections_.insert(connections_.end(), std::move(connection));
  by_descriptor_[fd] = added;
  if (!added->authenticated) unauthenticated_by_address_[added->address] = added;
  ++stats_.accepted;
  return true;
}

void Connections::MarkAuthenticated(const Peer& peer, const std::string& group) {
  const std::string address = AddressOf(peer);
  const std::lock_guard lock(mutex_);
  const auto found = unauthenticated_by_address_.find(address);
  if (found == unauthenticated_by_address_.end()) return;
  found->second->group = group;
  found->second->authenticated = true;
  unauthenticated_by_address_.erase(found);
}

Connections::Stats Connections::stats() {
  const std::lock_guard lock(mutex_);
  ForgetClosed();
  stats_.open = connections_.size();
  return stats_;
}

bool Connections::MakeRoom(const std::string& group, Clock::time_point now) {
  if (connections_.size() >= limit_ && now >= next_sweep_) {
    // A sweep makes a system call for each connection, so it may take only a quarter of the time.
    ForgetClosed();
    next_sweep_ = now + 4 * (Clock::now() - now);
  }
  if (connections_.size() < limit_) return true;
  ++stats_.refused;
  if (stats_.refused == 1 || now - warned_at_ >= kWarningInterval) {
    warned_at_ = now;
    Log(LogLevel::kWarning, "connections",
        {{"message", "the server is at its --max-connections"}, {"refused", stats_.refused}});
  }
  const auto victim = ChooseVictim(group, now);
  if (victim == connections_.end()) return false;

  // Use a duplicate, because gRPC may close the descriptor and its number be reused at any moment.
  const Descriptor copy(fcntl(victim->fd, F_DUPFD_CLOEXEC, 0));
  if (!copy.valid() && errno != EBADF) return false;
  if (SocketOf(copy.get()) == victim->socket) shutdown(copy.get(), SHUT_RDWR);
  Forget(victim);
  return true;
}

Connections::Handle Connections::ChooseVictim(const std::string& group, Clock::time_point now) {
  std::unordered_map<std::string_view, char> groups;  // An entry's address stands for its group.
  const Claim wanted{&groups[group], this};
  std::vector<Claim> claims;
  bool has_unauthenticated = false;
  for (const Connection& connection : connections_) {
    const Activity activity =
        connection.authenticated ? Activity::kActive : Inactivity(connection.since, now);
    claims.push_back({&groups[connection.group], &connection, 1, activity});
    has_unauthenticated |= !connection.authenticated && claims.back().group == wanted.group;
  }
  std::optional<size_t> victim = ChooseInactive(claims, wanted);
  // A host with an unauthenticated connection may not evict authenticated ones for another.
  if (!victim && !has_unauthenticated) {
    if (const auto victims = ChooseVictims(claims, wanted, 1); !victims.empty())
      victim = victims[0];
  }
  return victim ? std::next(connections_.begin(), static_cast<ptrdiff_t>(*victim))
                : connections_.end();
}

void Connections::Forget(Handle connection) {
  by_descriptor_.erase(connection->fd);
  const auto unauthenticated = unauthenticated_by_address_.find(connection->address);
  if (unauthenticated != unauthenticated_by_address_.end() &&
      unauthenticated->second == connection) {
    unauthenticated_by_address_.erase(unauthenticated);
  }
  connections_.erase(connection);
}

void Connections::ForgetClosed() {
  for (auto next = connections_.begin(); next != connections_.end();) {
    const auto connection = next++;
    if (SocketOf(connection->fd) != connection->socket) Forget(connection);
  }
}

}  // namespace tensorwell::server

#include "tensorwell/server/acceptor.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <iterator>
#include <new>
#include <thread>
#include <utility>

#include "tensorwell/server/log.h"
#include "tensorwell/server/scheduler/fair_share.h"

namespace tensorwell::server {
namespace {

// For gRPC's pollers, the metrics port and a reload's files.
constexpr uint64_t kOtherDescriptors = 128;
constexpr int kStarvedPauseMs = 50;
constexpr std::chrono::seconds kWarningInterval{10};
// For handshakes that are under way when the listeners stop taking more.
constexpr std::chrono::milliseconds kHandshakeTime{10};

// Closing a listener resets the connections in its queue, and their calls are lost. So first it
// drops each new SYN, whose sender tries again and is refused.
void TakeNoMoreHandshakes(int listener) {
  int domain = 0;
  socklen_t size = sizeof(domain);
  if (getsockopt(listener, SOL_SOCKET, SO_DOMAIN, &domain, &size) != 0 || domain == AF_UNIX) return;
  constexpr uint32_t kFlagsOffset = 13;
  constexpr uint32_t kSyn = 0x02;
  sock_filter steps[] = {{BPF_LD | BPF_B | BPF_ABS, 0, 0, kFlagsOffset},
                         {BPF_JMP | BPF_JSET | BPF_K, 0, 1, kSyn},
                         {BPF_RET | BPF_K, 0, 0, 0},
                         {BPF_RET | BPF_K, 0, 0, UINT32_MAX}};
  const sock_fprog program = {std::size(steps), steps};
  setsockopt(listener, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program));
}

ino_t SocketOf(int fd) {
  struct stat file{};
  return fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

template <class T>
std::string Bytes(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

std::string HostOf(int fd, const sockaddr_storage& peer) {
  if (peer.ss_family == AF_INET) return Bytes(reinterpret_cast<const sockaddr_in&>(peer).sin_addr);
  if (peer.ss_family == AF_INET6)
    return Bytes(reinterpret_cast<const sockaddr_in6&>(peer).sin6_addr);
  ucred process{};
  socklen_t size = sizeof(process);
  getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &process, &size);
  return Bytes(process);
}

}  // namespace

uint32_t Acceptor::MostConnections() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const uint64_t limit = std::min<uint64_t>(files.rlim_cur, UINT32_MAX);
  return static_cast<uint32_t>(limit - std::min(kOtherDescriptors, limit / 2));
}

Acceptor::Acceptor(std::vector<std::unique_ptr<Listener>> listeners, uint32_t max_connections,
                   Handler handler)
    : listeners_(std::move(listeners)),
      max_connections_(max_connections),
      handler_(std::move(handler)),
      thread_([this] { Run(); }) {}

void Acceptor::Close() {
  if (!thread_.joinable()) return;
  for (const std::unique_ptr<Listener>& listener : listeners_) {
    for (const Descriptor& socket : listener->sockets()) TakeNoMoreHandshakes(socket.get());
  }
  std::this_thread::sleep_for(kHandshakeTime);
  stop_.Ring();
  thread_.join();
  listeners_.clear();
}

Acceptor::Stats Acceptor::stats() {
  const std::lock_guard lock(mutex_);
  ForgetClosed();
  stats_.open = connections_.size();
  return stats_;
}

void Acceptor::Run() {
  std::vector<pollfd> polled = {{.fd = stop_.fd(), .events = POLLIN, .revents = 0}};
  for (const std::unique_ptr<Listener>& listener : listeners_) {
    for (const Descriptor& socket : listener->sockets()) {
      polled.push_back({.fd = socket.get(), .events = POLLIN, .revents = 0});
    }
  }
  while (polled[0].revents == 0) {
    // A listener that cannot be served stays readable.
    const bool pause = std::exchange(starved_, false);
    poll(polled.data(), pause ? 1 : polled.size(), pause ? kStarvedPauseMs : -1);
    const int most = polled[0].revents == 0 ? 16 : SOMAXCONN;
    for (size_t i = 1; i < polled.size(); ++i) {
      try {
        for (int count = 0; count < most && AcceptOne(polled[i].fd);) ++count;
      } catch (const std::bad_alloc&) {
        starved_ = true;
      }
    }
  }
}

bool Acceptor::AcceptOne(int listener) {
  sockaddr_storage peer{};
  socklen_t size = sizeof(peer);
  Descriptor connection(
      accept4(listener, reinterpret_cast<sockaddr*>(&peer), &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!connection.valid()) {
    starved_ |= errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM;
    return false;
  }
  {
    std::string host = HostOf(connection.get(), peer);
    const std::lock_guard lock(mutex_);
    connections_.erase(connection.get());
    if (!FindRoom(host)) return true;
    connections_[connection.get()] = {SocketOf(connection.get()), std::move(host),
                                      ++stats_.accepted};
  }
  handler_(listener, std::move(connection));
  return true;
}

bool Acceptor::FindRoom(const std::string& host) {
  if (connections_.size() >= max_connections_) ForgetClosed();
  if (connections_.size() < max_connections_) return true;
  ++stats_.refused;
  if (const auto now = Clock::now(); stats_.refused == 1 || now - warned_at_ >= kWarningInterval) {
    warned_at_ = now;
    Log(LogLevel::kWarning, "connections",
        {{"message", "the server is at its --max-connections"}, {"refused", stats_.refused}});
  }

  std::map<uint64_t, int> by_age;
  for (const auto& [fd, connection] : connections_) by_age[connection.serial] = fd;
  std::map<std::string_view, char> hosts;  // An entry's address stands for its host.
  std::vector<Claim> claims;
  std::vector<int> descriptors;
  for (const auto& [serial, fd] : by_age) {
    claims.push_back({&hosts[connections_[fd].host], 1});
    descriptors.push_back(fd);
  }
  const std::vector<size_t> victims = ChooseVictims(claims, {&hosts[host], 1}, 1);
  if (victims.empty()) return false;

  // Through a copy, as the number may be closed and used again at any moment.
  const int victim = descriptors[victims.front()];
  const Descriptor copy(fcntl(victim, F_DUPFD_CLOEXEC, 0));
  if (!copy.valid()) return false;
  if (SocketOf(copy.get()) == connections_[victim].socket) shutdown(copy.get(), SHUT_RDWR);
  connections_.erase(victim);
  return true;
}

void Acceptor::ForgetClosed() {
  std::erase_if(connections_,
                [](const auto& entry) { return SocketOf(entry.first) != entry.second.socket; });
}

}  // namespace tensorwell::server

#include "tensorwell/server/net/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <set>

#include "tensorwell/core/status.h"

namespace tensorwell::server {
namespace {

Descriptor NewSocket(int family) {
  return Descriptor(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

in_port_t& PortOf(sockaddr& address) {
  return address.sa_family == AF_INET ? reinterpret_cast<sockaddr_in&>(address).sin_port
                                      : reinterpret_cast<sockaddr_in6&>(address).sin6_port;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Open(std::string_view flag,
                                                         const internal::Endpoint& endpoint) {
  std::unique_ptr<Listener> listener(new Listener(endpoint));
  const std::string problem = endpoint.is_socket() ? listener->BindPath() : listener->BindPort();
  if (problem.empty()) return listener;
  return absl::UnavailableError(absl::StrFormat(
      "%s %s cannot be bound (%s); choose %s", flag, Quote(endpoint.ToString()), problem,
      endpoint.is_socket() ? "a free path in a folder that the server can write"
                           : "a free port on one of this host's addresses"));
}

Listener::~Listener() {
  struct stat file{};
  const char* path = endpoint_.socket_path.c_str();
  if (file_ != 0 && lstat(path, &file) == 0 && file.st_ino == file_) unlink(path);
}

std::string Listener::BindPath() {
  const std::string& path = endpoint_.socket_path;
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (path.size() >= sizeof(address.sun_path)) return "the path is too long";
  path.copy(address.sun_path, path.size());
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);

  struct stat file{};
  if (lstat(path.c_str(), &file) == 0) {
    if (!S_ISSOCK(file.st_mode)) return "a file that is not a socket is there";
    const Descriptor probe = NewSocket(AF_UNIX);
    if (connect(probe.get(), generic, sizeof(address)) == 0 || errno == EAGAIN) {
      return "another server listens there";
    }
    if (errno != ECONNREFUSED || unlink(path.c_str()) != 0) return std::strerror(errno);
  }
  Descriptor socket = NewSocket(AF_UNIX);
  if (!socket.valid() || bind(socket.get(), generic, sizeof(address)) != 0) {
    return std::strerror(errno);
  }
  if (lstat(path.c_str(), &file) == 0) file_ = file.st_ino;
  if (listen(socket.get(), SOMAXCONN) != 0) return std::strerror(errno);
  sockets_.push_back(std::move(socket));
  return "";
}

std::string Listener::BindPort() {
  // Either wildcard means every interface, of both families where the host has them.
  const bool wildcard = endpoint_.host == "0.0.0.0" || endpoint_.host == "::";
  addrinfo hints{};
  hints.ai_flags = AI_PASSIVE;
  hints.ai_socktype = SOCK_STREAM;
  if (wildcard) hints.ai_family = NewSocket(AF_INET6).valid() ? AF_INET6 : AF_INET;
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(wildcard ? nullptr : endpoint_.host.c_str(), "0", &hints, &found)) {
    return gai_strerror(error);
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> addresses(found, freeaddrinfo);

  std::string problem;
  std::set<std::string> seen;
  for (addrinfo* next = found; next != nullptr; next = next->ai_next) {
    if (!seen.emplace(reinterpret_cast<const char*>(next->ai_addr), next->ai_addrlen).second)
      continue;
    Descriptor socket = NewSocket(next->ai_family);
    const int on = 1;
    const int off = 0;
    if (socket.valid()) {
      setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
      if (next->ai_family == AF_INET6) {
        setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
      }
    }
    PortOf(*next->ai_addr) = htons(endpoint_.port);
    if (!socket.valid() || bind(socket.get(), next->ai_addr, next->ai_addrlen) != 0 ||
        listen(socket.get(), SOMAXCONN) != 0 ||
        getsockname(socket.get(), next->ai_addr, &next->ai_addrlen) != 0) {
      const bool taken = errno == EADDRINUSE;
      problem = std::strerror(errno);
      if (taken) return problem;
      continue;  // Such as `localhost`'s ::1, on a host without IPv6.
    }
    endpoint_.port = ntohs(PortOf(*next->ai_addr));
    sockets_.push_back(std::move(socket));
  }
  return sockets_.empty() ? problem : "";
}

PollWaker::PollWaker() : fd_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void PollWaker::Wake() const { eventfd_write(fd_.get(), 1); }

}  // namespace tensorwell::server

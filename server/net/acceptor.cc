#include "tensorwell/server/net/acceptor.h"

#include <linux/filter.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <iterator>
#include <new>
#include <thread>
#include <utility>

namespace tensorwell::server {
namespace {

// Descriptors that are kept for gRPC's pollers, the metrics port and a reload's files.
constexpr uint64_t kOtherDescriptors = 128;
constexpr int kStarvedPauseMs = 50;
// Time for the handshakes to end that are under way when the listeners stop taking more.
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

}  // namespace

uint32_t Acceptor::MostConnections() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const uint64_t limit = std::min<uint64_t>(files.rlim_cur, UINT32_MAX);
  return static_cast<uint32_t>(limit - std::min(kOtherDescriptors, limit / 2));
}

Acceptor::Acceptor(std::vector<std::unique_ptr<Listener>> listeners, Handler handler)
    : listeners_(std::move(listeners)),

      handler_(std::move(handler)),
      thread_([this] { Run(); }) {}

void Acceptor::Close() {
  if (!thread_.joinable()) return;
  for (const std::unique_ptr<Listener>& listener : listeners_) {
    for (const Descriptor& socket : listener->sockets()) TakeNoMoreHandshakes(socket.get());
  }
  std::this_thread::sleep_for(kHandshakeTime);
  stop_.Wake();
  thread_.join();
  listeners_.clear();
}

void Acceptor::Run() {
  std::vector<pollfd> polled = {{.fd = stop_.fd(), .events = POLLIN, .revents = 0},
                                {.fd = handler_.fd, .events = POLLIN, .revents = 0}};
  const size_t first_listener = polled.size();
  for (const std::unique_ptr<Listener>& listener : listeners_) {
    for (const Descriptor& socket : listener->sockets()) {
      polled.push_back({.fd = socket.get(), .events = POLLIN, .revents = 0});
    }
  }
  while (polled[0].revents == 0) {
    const int timeout_ms = handler_.serve();
    // A listener stays readable while its connection cannot be accepted, so skip it for a time.
    const bool pause = std::exchange(starved_, false);
    poll(polled.data(), pause ? first_listener : polled.size(),
         pause ? kStarvedPauseMs : timeout_ms);
    const int most = polled[0].revents == 0 ? 16 : SOMAXCONN;
    for (size_t i = first_listener; i < polled.size(); ++i) {
      try {
        for (int count = 0; count < most && AcceptOne(polled[i].fd);) ++count;
      } catch (const std::bad_alloc&) {
        starved_ = true;
      }
    }
  }
}

bool Acceptor::AcceptOne(int listener) {
  Descriptor connection(accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!connection.valid()) {
    starved_ |= errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM;
    return false;
  }
  handler_.adopt(listener, std::move(connection));
  return true;
}

}  // namespace tensorwell::server

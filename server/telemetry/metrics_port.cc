#include "tensorwell/server/telemetry/metrics_port.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <list>
#include <new>
#include <utility>
#include <vector>

namespace tensorwell::server {
namespace {

constexpr size_t kMaxVisitors = 32;
constexpr size_t kMaxRequestBytes = 16 << 10;
constexpr std::chrono::seconds kVisitTime{10};
constexpr Duration kStarvedPause{50};

}  // namespace

struct MetricsPort::Visitor {
  Descriptor socket;
  Clock::time_point since = Clock::now();
  std::string request = {};
  std::string unsent = {};
};

MetricsPort::MetricsPort(std::unique_ptr<Listener> listener, const SecretStore& secrets,
                         Pages pages)
    : listener_(std::move(listener)),
      secrets_(secrets),
      pages_(std::move(pages)),
      thread_([this] { Run(); }) {}

MetricsPort::~MetricsPort() {
  stop_.Wake();
  thread_.join();
}

void MetricsPort::Run() {
  std::list<Visitor> visitors;
  std::vector<pollfd> polled;
  polled.reserve(1 + listener_->sockets().size() + kMaxVisitors);
  while (true) {
    polled.assign(1, {stop_.fd(), POLLIN, 0});
    for (const Descriptor& socket : listener_->sockets())
      polled.push_back({socket.get(), POLLIN, 0});
    for (const Visitor& v : visitors) {
      polled.push_back(
          {v.socket.get(), static_cast<short>(v.unsent.empty() ? POLLIN : POLLOUT), 0});
    }
    poll(polled.data(), polled.size(), visitors.empty() ? -1 : 1000);
    if (polled[0].revents != 0) return;
    try {
      visitors.remove_if(
          [&](Visitor& v) { return !Serve(v) || Clock::now() - v.since > kVisitTime; });
      for (const Descriptor& socket : listener_->sockets()) {
        Descriptor accepted(accept4(socket.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
        if (accepted.valid()) {
          if (visitors.size() == kMaxVisitors) visitors.pop_front();
          visitors.push_back({std::move(accepted)});
        } else if (errno == EMFILE || errno == ENFILE) {
          std::this_thread::sleep_for(kStarvedPause);
        }
      }
    } catch (const std::bad_alloc&) {
      visitors.clear();
    }
  }
}

bool MetricsPort::Serve(Visitor& visitor) const {
  const int fd = visitor.socket.get();
  if (visitor.unsent.empty()) {
    std::array<char, 4096> buffer{};
    const ssize_t size = recv(fd, buffer.data(), buffer.size(), 0);
    if (size <= 0) return size < 0 && errno == EAGAIN;
    std::string& request = visitor.request;
    request.append(buffer.data(), size);
    if (request.find("\r\n\r\n") == std::string::npos &&
        request.find("\n\n") == std::string::npos) {
      return request.size() < kMaxRequestBytes;
    }
    visitor.unsent = AnswerScrape(request, secrets_.current()->tokens, pages_);
  }
  const ssize_t size = send(fd, visitor.unsent.data(), visitor.unsent.size(), MSG_NOSIGNAL);
  if (size < 0) return errno == EAGAIN;
  visitor.unsent.erase(0, size);
  return !visitor.unsent.empty();
}

}  // namespace tensorwell::server

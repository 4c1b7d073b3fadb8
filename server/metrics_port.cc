#include "tensorwell/server/metrics_port.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <list>
#include <new>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "tensorwell/core/base/text.h"

namespace tensorwell::server {
namespace {

constexpr size_t kMaxVisitors = 32;
constexpr size_t kMaxRequestBytes = 16 << 10;
constexpr std::chrono::seconds kVisitTime{10};
constexpr Duration kStarvedPause{50};

// The password of HTTP's basic authentication, or else nothing.
std::string Password(std::string_view request) {
  constexpr std::string_view kName = "authorization:";
  constexpr std::string_view kScheme = "basic ";
  for (size_t end = request.find('\n'); end != std::string_view::npos;) {
    request.remove_prefix(end + 1);
    end = request.find('\n');
    const std::string_view line = request.substr(0, end);
    if (!internal::SameName(line.substr(0, kName.size()), kName)) continue;
    const std::string_view value = internal::Trim(line.substr(kName.size()));
    std::string login;
    if (!internal::SameName(value.substr(0, kScheme.size()), kScheme) ||
        !absl::Base64Unescape(std::string(value.substr(kScheme.size())), &login)) {
      break;
    }
    const size_t colon = login.find(':');
    return colon == std::string::npos ? "" : login.substr(colon + 1);
  }
  return "";
}

std::string Response(std::string_view status, std::string_view body, std::string_view more = "") {
  return absl::StrFormat(
      "HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
      "Content-Length: %d\r\nConnection: close\r\n%s\r\n%s",
      status, body.size(), more, body);
}

}  // namespace

struct MetricsPort::Visitor {
  Descriptor socket;
  Clock::time_point since = Clock::now();
  std::string request = {};
  std::string unsent = {};
};

MetricsPort::MetricsPort(std::unique_ptr<Listener> listener, const SecretStore& secrets,
                         std::function<std::string()> page)
    : listener_(std::move(listener)),
      secrets_(secrets),
      page_(std::move(page)),
      thread_([this] { Run(); }) {}

MetricsPort::~MetricsPort() {
  stop_.Ring();
  thread_.join();
}

void MetricsPort::Run() {
  std::list<Visitor> visitors;
  std::vector<pollfd> polled;
  polled.reserve(1 + listener_->sockets().size() + kMaxVisitors);
  while (true) {
    polled.assign(1, {stop_.fd(), POLLIN, 0});
    for (const Descriptor& socket : listener_->sockets()) polled.push_back({socket.get(), POLLIN, 0});
    for (const Visitor& v : visitors) {
      polled.push_back({v.socket.get(), static_cast<short>(v.unsent.empty() ? POLLIN : POLLOUT), 0});
    }
    poll(polled.data(), polled.size(), visitors.empty() ? -1 : 1000);
    if (polled[0].revents != 0) return;
    try {
      visitors.remove_if([&](Visitor& v) { return !Serve(v) || Clock::now() - v.since > kVisitTime; });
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
    if (request.find("\r\n\r\n") == std::string::npos && request.find("\n\n") == std::string::npos) {
      return request.size() < kMaxRequestBytes;
    }
    visitor.unsent = Respond(request);
  }
  const ssize_t size = send(fd, visitor.unsent.data(), visitor.unsent.size(), MSG_NOSIGNAL);
  if (size < 0) return errno == EAGAIN;
  visitor.unsent.erase(0, size);
  return !visitor.unsent.empty();
}

std::string MetricsPort::Respond(std::string_view request) const {
  if (!request.starts_with("GET ")) return Response("405 Method Not Allowed", "", "Allow: GET\r\n");
  const std::string_view path = request.substr(4, request.find_first_of(" ?\r\n", 4) - 4);
  if (path != "/metrics" && path != "/metrics/") return Response("404 Not Found", "see /metrics\n");
  const std::shared_ptr<const Secrets> secrets = secrets_.current();
  if (!secrets->tokens.empty() && secrets->tokens.Find(Password(request)) == nullptr) {
    return Response("401 Unauthorized", "give a token as the password\n",
                    "WWW-Authenticate: Basic realm=\"tensorwell\"\r\n");
  }
  return Response("200 OK", page_());
}

}  // namespace tensorwell::server

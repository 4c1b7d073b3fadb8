#include "tensorwell/server/telemetry/metrics_port.h"

#include <microhttpd.h>
#include <sys/socket.h>

#include <chrono>
#include <new>

namespace tensorwell::server {
namespace {

constexpr size_t kMaxHttpConnections = 32;
// The library refuses a connection past this limit, which leaves room for those being closed.
constexpr unsigned kLibraryConnections = 2 * kMaxHttpConnections;
// The library's memory for one connection, which leaves room for a request's head of 16 KiB.
constexpr size_t kHttpConnectionBytes = 20 << 10;
constexpr std::chrono::seconds kHttpConnectionTime{10};
constexpr int kDeadlineCheckMs = 1000;

std::string Password(MHD_Connection* connection) {
  using Text = std::unique_ptr<char, decltype(&MHD_free)>;
  char* password = nullptr;
  const Text user(MHD_basic_auth_get_username_password(connection, &password), MHD_free);
  const Text owned(password, MHD_free);
  return owned == nullptr ? "" : owned.get();
}

MHD_Result Reply(MHD_Connection* connection, unsigned status, std::string body) {
  const std::unique_ptr<MHD_Response, decltype(&MHD_destroy_response)> response(
      MHD_create_response_from_buffer(body.size(), body.data(), MHD_RESPMEM_MUST_COPY),
      MHD_destroy_response);
  if (response == nullptr) return MHD_NO;
  const auto add_header = std::bind_front(MHD_add_response_header, response.get());
  add_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8");
  add_header("Connection", "close");
  if (status == MHD_HTTP_METHOD_NOT_ALLOWED) add_header("Allow", "GET");
  if (status == MHD_HTTP_UNAUTHORIZED)
    add_header("WWW-Authenticate", R"(Basic realm="tensorwell")");
  return MHD_queue_response(connection, status, response.get());
}

// Answers as soon as a request's head has arrived, so a body is never read.
MHD_Result AnswerHttp(void* context, MHD_Connection* connection, const char* url,
                      const char* method, const char* /*version*/, const char* /*body*/,
                      size_t* /*body_bytes*/, void** /*state*/) try {
  const auto& pages = *static_cast<const MetricsPort::Pages*>(context);
  const std::string_view path = url;
  if (std::string_view(method) != "GET") return Reply(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "");
  if (path == "/healthz") {
    return pages.serving() ? Reply(connection, MHD_HTTP_OK, "SERVING\n")
                           : Reply(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "NOT_SERVING\n");
  }
  if (path != "/metrics" && path != "/metrics/") {
    return Reply(connection, MHD_HTTP_NOT_FOUND, "see /metrics or /healthz\n");
  }
  return pages.allows(Password(connection))
             ? Reply(connection, MHD_HTTP_OK, pages.metrics())
             : Reply(connection, MHD_HTTP_UNAUTHORIZED, "give a token as the password\n");
} catch (const std::bad_alloc&) {
  return MHD_NO;  // This closes the connection.
}

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsPort>> MetricsPort::Start(Pages pages) {
  std::unique_ptr<MetricsPort> port(new MetricsPort(std::move(pages)));
  port->connections_.reserve(kLibraryConnections);  // The callback below must not throw.
  const MHD_NotifyConnectionCallback track = [](void* context, MHD_Connection* connection,
                                                void** /*state*/,
                                                MHD_ConnectionNotificationCode event) {
    auto& open = *static_cast<std::vector<Connection>*>(context);
    const int socket =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
      open.push_back({socket, Clock::now() + kHttpConnectionTime});
    } else {
      std::erase_if(open, [&](const Connection& other) { return other.socket == socket; });
    }
  };
  // clang-format off
  port->daemon_ = MHD_start_daemon(
      MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET, 0, nullptr, nullptr, AnswerHttp, &port->pages_,
      MHD_OPTION_NOTIFY_CONNECTION, track, &port->connections_,
      MHD_OPTION_CONNECTION_LIMIT, kLibraryConnections,
      MHD_OPTION_CONNECTION_MEMORY_LIMIT, kHttpConnectionBytes,
      MHD_OPTION_STRICT_FOR_CLIENT, -1,  // A simple probe may send no Host header.
      MHD_OPTION_END);
  // clang-format on
  if (port->daemon_ != nullptr) return port;
  return absl::UnavailableError("--metrics-listen cannot be served; check the limit on open files");
}

MetricsPort::~MetricsPort() {
  if (daemon_ != nullptr) MHD_stop_daemon(daemon_);
}

int MetricsPort::fd() const {
  return MHD_get_daemon_info(daemon_, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

void MetricsPort::Adopt(int socket) {
  sockaddr_storage peer{};
  socklen_t size = sizeof(peer);
  getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &size);
  MHD_add_connection(daemon_, socket, reinterpret_cast<sockaddr*>(&peer), size);
  Serve();  // Newer releases only queue the connection until then.
}

int MetricsPort::Serve() {
  // The library sees a socket that is shut down as a client that has left, and closes it.
  for (size_t i = 0; i < connections_.size(); ++i) {
    if (connections_.size() - i > kMaxHttpConnections || connections_[i].deadline <= Clock::now()) {
      shutdown(connections_[i].socket, SHUT_RDWR);
    }
  }
  MHD_run(daemon_);
  // The library has no timeouts of its own here, so it asks for one only while it has work left.
  MHD_UNSIGNED_LONG_LONG timeout_ms = 0;
  if (MHD_get_timeout(daemon_, &timeout_ms) == MHD_YES) return 0;
  return connections_.empty() ? -1 : kDeadlineCheckMs;
}

}  // namespace tensorwell::server

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/server/scheduler/limits.h"

struct MHD_Daemon;

namespace tensorwell::server {

// Serves /metrics and /healthz over HTTP, with libmicrohttpd. It has no thread and no listener: its
// owner hands it connections and polls it. It never blocks, so an idle connection delays no other,
// and at its limit it closes the oldest connection to take a new one. Not thread-safe.
//
// The Prometheus library's own server is not used, because it gives each connection a thread of a
// small pool, and Debian's build has no IPv6.
class MetricsPort {
 public:
  struct Pages {
    // Whether a password of HTTP's basic authentication, which is empty if absent, opens /metrics.
    std::function<bool(std::string_view password)> allows;
    std::function<std::string()> metrics;
    std::function<bool()> serving;  // For /healthz, which needs no password.
  };

  static absl::StatusOr<std::unique_ptr<MetricsPort>> Start(Pages pages);
  ~MetricsPort();

  // Takes over a connected socket.
  void Adopt(int socket);

  // Does the work that is ready. Call it again when `fd` is readable, or after the milliseconds
  // that it returns, which are -1 if no connection is open.
  int Serve();
  int fd() const;

 private:
  struct Connection {
    int socket = -1;
    Clock::time_point deadline;
  };

  explicit MetricsPort(Pages pages) : pages_(std::move(pages)) {}

  Pages pages_;
  std::vector<Connection> connections_;  // The oldest first. The library closes their sockets.
  MHD_Daemon* daemon_ = nullptr;
};

}  // namespace tensorwell::server

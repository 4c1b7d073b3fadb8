#pragma once

#include <memory>
#include <thread>

#include "tensorwell/server/admission/secrets.h"
#include "tensorwell/server/net/socket.h"
#include "tensorwell/server/telemetry/scrape.h"

namespace tensorwell::server {

// Serves the pages. One thread polls every connection, so an idle one delays nobody, and the oldest
// makes way for a new one. The Prometheus library's server gives each a thread of a small pool, and
// Debian's has no IPv6.
class MetricsPort {
 public:
  // `secrets` must outlive this.
  MetricsPort(std::unique_ptr<Listener> listener, const SecretStore& secrets, Pages pages);
  ~MetricsPort();

 private:
  struct Visitor;

  void Run();
  // False once the connection should be closed.
  bool Serve(Visitor& visitor) const;

  const std::unique_ptr<Listener> listener_;
  const SecretStore& secrets_;
  const Pages pages_;
  PollWaker stop_;
  std::thread thread_;
};

}  // namespace tensorwell::server

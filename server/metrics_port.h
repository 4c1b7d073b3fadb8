#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "tensorwell/server/security.h"
#include "tensorwell/server/socket.h"

namespace tensorwell::server {

// Serves /metrics over HTTP, with any token as the password. One thread polls every connection, so
// an idle one delays nobody, and the oldest makes way for a new one.
class MetricsPort {
 public:
  // `secrets` must outlive this.
  MetricsPort(std::unique_ptr<Listener> listener, const SecretStore& secrets,
              std::function<std::string()> page);
  ~MetricsPort();

 private:
  struct Visitor;

  void Run();
  // False once the connection should be closed.
  bool Serve(Visitor& visitor) const;
  std::string Respond(std::string_view request) const;

  const std::unique_ptr<Listener> listener_;
  const SecretStore& secrets_;
  const std::function<std::string()> page_;
  Doorbell stop_;
  std::thread thread_;
};

}  // namespace tensorwell::server

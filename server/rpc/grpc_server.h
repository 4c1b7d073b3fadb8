#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "tensorwell/server/net/socket.h"
#include "tensorwell/server/rpc/runtime.h"

namespace tensorwell::server {

// gRPC's server, with no listener of its own. A handshake takes the runtime's latest certificates.
class GrpcServer {
 public:
  // `runtime` must outlive this.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(Runtime& runtime);

  // GoAway, and a short wait for the last statuses to leave. Then it closes every connection. A
  // frozen client can hold this up until keepalive finds it.
  ~GrpcServer();

  // Serves a connection. Not after GoAway.
  void Adopt(int listener, Descriptor connection);

  // Tells every client to start no more calls here. Those in progress go on.
  void GoAway();

 private:
  struct Parts;
  explicit GrpcServer(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace tensorwell::server

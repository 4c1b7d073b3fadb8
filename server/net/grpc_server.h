#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "tensorwell/server/net/socket.h"
#include "tensorwell/server/net/tls_material.h"
#include "tensorwell/server/scheduler/limits.h"

namespace tensorwell::server {

// gRPC's server, which has no listener of its own and serves the connections that it is given.
class GrpcServer {
 public:
  struct Options {
    Limits limits;
    Duration keepalive_time;
    Duration keepalive_timeout;
    // Returns the current certificates for each handshake, or always null for plain text.
    std::function<std::shared_ptr<const TlsMaterial>()> tls;
  };

  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(
      Options options, std::unique_ptr<grpc::CallbackGenericService> service);

  // Calls GoAway, waits briefly for the last statuses to be sent, and closes every connection. A
  // frozen client can hold this up until keepalive finds it.
  ~GrpcServer();

  // Serves a connection. Do not call this after GoAway.
  void Adopt(int listener, Descriptor connection);

  // Tells every client to start no more calls here. Those in progress go on.
  void GoAway();

 private:
  struct Parts;
  explicit GrpcServer(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace tensorwell::server

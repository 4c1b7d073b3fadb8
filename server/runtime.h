#pragma once

#include <grpcpp/server_context.h>

#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "tensorwell/server/scheduler/scheduler.h"
#include "tensorwell/server/security.h"
#include "tensorwell/server/server.h"
#include "tensorwell/server/telemetry.h"

namespace tensorwell::server {

// What the calls of one server share. It outlives them all.
struct Runtime {
  Runtime(ServerOptions server_options, std::optional<Token> required_token)
      : options(std::move(server_options)),
        token(std::move(required_token)),
        scheduler(options.threads, options.limits),
        telemetry(scheduler, options.limits) {}

  absl::Status Authenticate(const grpc::CallbackServerContext& context) const {
    if (!token) return absl::OkStatus();
    const auto& metadata = context.client_metadata();
    const auto found = metadata.find("authorization");
    if (found == metadata.end()) {
      return absl::UnauthenticatedError(
          "this server needs a token; send the metadata `authorization: Bearer TOKEN`");
    }
    if (token->MatchesHeader({found->second.data(), found->second.size()})) return absl::OkStatus();
    return absl::UnauthenticatedError(
        "the bearer token is wrong; send the one in the server's --token-file");
  }

  const ServerOptions options;
  const std::optional<Token> token;
  Scheduler scheduler;
  Telemetry telemetry;
};

}  // namespace tensorwell::server

#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "tensorwell/server/connections.h"
#include "tensorwell/server/scheduler/arrivals.h"
#include "tensorwell/server/scheduler/scheduler.h"
#include "tensorwell/server/security.h"
#include "tensorwell/server/server.h"
#include "tensorwell/server/telemetry.h"
#include "tensorwell/server/ticker.h"

namespace tensorwell::server {

enum class Phase {
  kServing,
  kLeaving,  // Health says NOT_SERVING, but all else goes on.
  kClosing,  // Clients have been told to go away.
};

// What the calls of one server share. It outlives them all.
struct Runtime {
  Runtime(ServerOptions server_options, Secrets first_secrets)
      : options(std::move(server_options)),
        secrets(std::move(first_secrets)),
        connections(options.limits.max_connections),
        scheduler(options.threads, options.limits),
        arrivals(options.limits.stall_timeout) {}

  const ServerOptions options;
  SecretStore secrets;
  std::atomic<Phase> phase = Phase::kServing;
  Connections connections;
  Scheduler scheduler;
  Arrivals arrivals;
  Telemetry telemetry;
  Ticker ticker;
};

}  // namespace tensorwell::server

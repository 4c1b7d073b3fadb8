#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "tensorwell/server/admission/secrets.h"
#include "tensorwell/server/net/connections.h"
#include "tensorwell/server/rpc/ticker.h"
#include "tensorwell/server/scheduler/scheduler.h"
#include "tensorwell/server/scheduler/upload_slots.h"
#include "tensorwell/server/server.h"
#include "tensorwell/server/telemetry/telemetry.h"

namespace tensorwell::server {

enum class Phase {
  kServing,
  kDraining,  // Health says NOT_SERVING, but all else goes on.
  kClosing,   // Clients have been told to go away.
};

// What the calls of one server share. It outlives them all.
struct Runtime {
  Runtime(ServerOptions server_options, Secrets first_secrets)
      : options(std::move(server_options)),
        secrets(std::move(first_secrets)),
        connections(options.limits.max_connections),
        scheduler(options.threads, options.limits),
        upload_slots(options.limits.stall_timeout) {}

  const ServerOptions options;
  SecretStore secrets;
  std::atomic<Phase> phase = Phase::kServing;
  Connections connections;
  Scheduler scheduler;
  UploadSlots upload_slots;
  Telemetry telemetry;
  Ticker ticker;
};

}  // namespace tensorwell::server

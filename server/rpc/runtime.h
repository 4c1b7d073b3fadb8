#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>

#include "tensorwell/core/generator.h"
#include "tensorwell/server/admission/secrets.h"
#include "tensorwell/server/net/connections.h"
#include "tensorwell/server/rpc/ticker.h"
#include "tensorwell/server/scheduler/scheduler.h"
#include "tensorwell/server/scheduler/upload_slots.h"
#include "tensorwell/server/telemetry/telemetry.h"

namespace tensorwell::server {

// Stands in for generation, so that a benchmark can time the transport alone. It fills a block of a
// GenerateTensor stream as Reader::Fill does, and returns the block's checksum.
using BlockFiller = std::function<absl::StatusOr<uint64_t>(
    const Reader& reader, uint64_t first, std::span<std::byte> out, const Cancellation&)>;

enum class Phase {
  kServing,
  kDraining,  // Health says NOT_SERVING, but all else goes on.
  kClosing,   // Clients have been told to go away.
};

// What the calls of one server share. It outlives them all.
struct Runtime {
  Runtime(int thread_count, const Limits& server_limits, Secrets first_secrets, BlockFiller filler)
      : threads(thread_count),
        limits(server_limits),
        fill_block(std::move(filler)),
        secrets(std::move(first_secrets)),
        connections(limits.max_connections),
        scheduler(threads, limits),
        upload_slots(limits.stall_timeout) {}

  const int threads;
  const Limits limits;
  const BlockFiller fill_block;  // Empty outside benchmarks.
  SecretStore secrets;
  std::atomic<Phase> phase = Phase::kServing;
  Connections connections;
  Scheduler scheduler;
  UploadSlots upload_slots;
  Telemetry telemetry;
  Ticker ticker;
};

}  // namespace tensorwell::server

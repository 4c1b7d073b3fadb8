#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <new>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace tensorwell::server {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::milliseconds;

// What a server admits. Each is the flag of the same name; see docs/reference/server.md.
struct Limits {
  uint64_t memory_budget = uint64_t{256} << 20;
  uint32_t max_streams = 1024;
  uint32_t max_heavy_streams = 64;
  uint64_t max_request_bytes = uint64_t{64} << 20;
  uint64_t max_work = 100'000'000'000'000;
  Duration stall_timeout = std::chrono::seconds(30);
  Duration drain_timeout = std::chrono::seconds(10);
  uint32_t max_connections = 0;  // 0: 4,096, or as many as the limit on open files leaves room for.
};

inline constexpr uint32_t kMaxBatchTensors = 16384;

// How long a new connection may take to make a call, or a call to send its request, before it must
// give way to others.
inline constexpr Duration kGraceTime{2000};

// Every stream owns two blocks of the small size, and borrows any others. The largest block and
// the largest header together stay under gRPC's default message limit of 4 MiB.
inline constexpr size_t kSmallBlockBytes = size_t{32} << 10;
inline constexpr size_t kReservedBlocks = 2;
inline constexpr size_t kMaxBlockBytes = size_t{2} << 20;
inline constexpr size_t kMaxHeaderBytes = size_t{1} << 20;

// A task's state up to this size is part of a call's fixed overhead, like gRPC's own. Otherwise
// plain requests would be refused whenever parameters had taken the shared budget.
inline constexpr uint64_t kUnbudgetedBytes = 16 << 10;

// Returns `refusal`, tagged for the metrics with the limit that caused it, such as "max-streams".
absl::Status TagWithLimit(std::string_view limit, absl::Status refusal);

// Returns that tag, which is empty if the status has none.
std::string LimitTag(const absl::Status& status);

// The status of a call in which an allocation failed. Returning it allocates nothing.
absl::Status OutOfMemory();

// Returns the function's status or value, or OutOfMemory() if it throws std::bad_alloc.
template <class Function>
auto OrOutOfMemory(Function function) -> decltype(function()) {
  try {
    return function();
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  }
}

}  // namespace tensorwell::server

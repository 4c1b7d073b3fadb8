#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "tensorwell/server/scheduler/limits.h"
#include "tensorwell/server/scheduler/scheduler.h"
#include "tensorwell/server/security.h"

namespace tensorwell::server {

// A closed set, so that no client's text becomes a metric's label.
enum class Method { kGenerateTensor, kDigestTensor, kGetServerInfo, kReflection, kUnknown };

struct CallRecord {
  Method method = Method::kUnknown;
  std::string peer = {};
  Clock::time_point start = Clock::now();
  std::string recipe = {};
  uint64_t bytes = 0;  // Of the tensor, sent or hashed.
  absl::Status status = {};
};

// Turns calls into log lines and Prometheus metrics. Thread-safe.
class Telemetry {
 public:
  // `scheduler` must outlive this.
  Telemetry(const Scheduler& scheduler, const Limits& limits);
  ~Telemetry();

  // Serves /metrics over HTTP, with any token as its password. Returns the port.
  absl::StatusOr<int> Expose(const std::string& address, const std::optional<Token>& token);

  void AddBytes(CallRecord& call, uint64_t bytes);
  void Finish(const CallRecord& call);

 private:
  struct Metrics;
  std::unique_ptr<Metrics> metrics_;
};

}  // namespace tensorwell::server

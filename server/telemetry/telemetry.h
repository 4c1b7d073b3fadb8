#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "tensorwell/server/scheduler/limits.h"
#include "tensorwell/server/scheduler/scheduler.h"

namespace tensorwell::server {

// A closed set, so that no client's text becomes a metric's label. Health checks are not recorded.
enum class Method {
  kGenerateTensor,
  kGenerateTensors,
  kDigestTensor,
  kGetServerInfo,
  kReflection,
  kUnknown,
  kHealth,
};

struct CallRecord {
  Method method = Method::kUnknown;
  std::string client = {};
  std::string peer = {};
  Clock::time_point start = Clock::now();
  std::string recipe = {};
  uint64_t tensors = 0;  // Of a batch.
  uint64_t bytes = 0;    // Of tensors, sent or hashed.
  absl::Status status = {};
  std::string message = {};  // The status's message, abridged.
};

// What other parts of the server count. It is gathered for each scrape.
struct ServerStats {
  Limits limits;
  SchedulerStats scheduler;
  uint64_t open_connections = 0;
  uint64_t accepted_connections = 0;
  uint64_t refused_connections = 0;
  // When the certificates of --tls-cert and --tls-client-ca first expire, in seconds since 1970.
  std::optional<int64_t> chain_expiry = {};
  std::optional<int64_t> authorities_expiry = {};
};

// Turns calls into log lines and Prometheus metrics. Thread-safe.
class Telemetry {
 public:
  Telemetry();
  ~Telemetry();

  void AddBytes(CallRecord& call, uint64_t bytes);
  void Finish(const CallRecord& call);
  void CountReload(bool succeeded);

  // Returns the page in Prometheus's text format. Only one thread may call this at a time.
  std::string Scrape(const ServerStats& server);

 private:
  struct Metrics;
  std::unique_ptr<Metrics> metrics_;
};

}  // namespace tensorwell::server

#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "tensorwell/server/admission/secrets.h"
#include "tensorwell/server/net/connections.h"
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
  std::string message = {};  // The status's, cut short.
};

// What others keep count of, read at each scrape.
struct ServerStats {
  Limits limits;
  SchedulerStats scheduler;
  Connections::Stats connections;
  std::shared_ptr<const Secrets> secrets;
};

// Turns calls into log lines and Prometheus metrics. Thread-safe.
class Telemetry {
 public:
  Telemetry();
  ~Telemetry();

  void AddBytes(CallRecord& call, uint64_t bytes);
  void Finish(const CallRecord& call);
  void CountReload(bool succeeded);

  // The page, in Prometheus's text format. One thread at a time.
  std::string Scrape(const ServerStats& levels);

 private:
  struct Metrics;
  std::unique_ptr<Metrics> metrics_;
};

}  // namespace tensorwell::server

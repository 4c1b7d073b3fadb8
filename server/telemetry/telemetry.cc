#include "tensorwell/server/telemetry/telemetry.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/summary.h>
#include <prometheus/text_serializer.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>

#include "tensorwell/core/vector_target.h"
#include "tensorwell/core/version.h"
#include "tensorwell/server/telemetry/log.h"

namespace tensorwell::server {
namespace {

constexpr std::array kMethodNames = {"GenerateTensor", "GenerateTensors",      "DigestTensor",
                                     "GetServerInfo",  "ServerReflectionInfo", "unknown"};
constexpr std::array kLimitNames = {"arriving-requests", "max-batch-tensors", "max-heavy-streams",
                                    "max-request-bytes", "max-streams",       "max-work",
                                    "memory-budget",     "system-memory"};

prometheus::Family<prometheus::Counter>& Counters(prometheus::Registry& page, const char* name,
                                                  const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(page);
}

prometheus::Family<prometheus::Gauge>& Gauges(prometheus::Registry& page, const char* name,
                                              const char* help) {
  return prometheus::BuildGauge().Name(name).Help(help).Register(page);
}

// Adds the process's metrics, under the names that Prometheus's own clients give them.
void AddProcess(prometheus::Registry& page) {
  uint64_t mapped_pages = 0;
  uint64_t resident_pages = 0;
  if (std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages) {
    const auto page_bytes = static_cast<double>(sysconf(_SC_PAGESIZE));
    Gauges(page, "process_resident_memory_bytes", "Resident memory.")
        .Add({})
        .Set(static_cast<double>(resident_pages) * page_bytes);
  }
  std::error_code error;
  double open = -1;  // Listing them takes one.
  for (std::filesystem::directory_iterator next("/proc/self/fd", error), end; !error && next != end;
       next.increment(error)) {
    ++open;
  }
  if (!error) Gauges(page, "process_open_fds", "Open descriptors.").Add({}).Set(open);
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    Gauges(page, "process_max_fds", "The limit on open descriptors.")
        .Add({})
        .Set(static_cast<double>(files.rlim_cur));
  }
}

void AddStats(const ServerStats& server, prometheus::Registry& page) {
  const auto gauge = [&](const char* name, const char* help, uint64_t value) {
    Gauges(page, name, help).Add({}).Set(static_cast<double>(value));
  };
  const auto counter = [&](const char* name, const char* help, uint64_t value) {
    Counters(page, name, help).Add({}).Increment(static_cast<double>(value));
  };
  const SchedulerStats& stats = server.scheduler;
  const Limits& limits = server.limits;
  gauge("tensorwell_active_streams", "Tensor and digest calls in progress.", stats.streams);
  gauge("tensorwell_active_clients", "Clients that have such a call.", stats.clients);
  gauge("tensorwell_max_streams", "The value of --max-streams.", limits.max_streams);
  gauge("tensorwell_heavy_streams", "Calls on a thread of their own.", stats.heavy_streams);
  gauge("tensorwell_budget_used_bytes", "Memory budget in use.", stats.budget_used_bytes);
  gauge("tensorwell_budget_bytes", "The value of --memory-budget.", limits.memory_budget);
  gauge("tensorwell_connections", "Open connections.", server.open_connections);
  gauge("tensorwell_max_connections", "The value of --max-connections.", limits.max_connections);
  counter("tensorwell_connections_total", "Connections accepted.", server.accepted_connections);
  counter("tensorwell_evictions_total", "Streams ended for going unread.", stats.evictions);
  counter("tensorwell_displacements_total", "Streams ended to make room for another client.",
          stats.displacements);
  counter("tensorwell_log_lines_dropped_total", "Log lines lost to a slow reader.",
          DroppedLogLines());
  Gauges(page, "tensorwell_build_info", "The release and its vector target.")
      .Add({{"version", std::string(LibraryVersion())}, {"vector_target", VectorTarget()}})
      .Set(1);
  if (server.chain_expiry) {
    auto& expiry = Gauges(page, "tensorwell_certificate_expiry_timestamp_seconds",
                          "When the first certificate of a file expires.");
    expiry.Add({{"file", "tls-cert"}}).Set(static_cast<double>(*server.chain_expiry));
    if (server.authorities_expiry) {
      expiry.Add({{"file", "tls-client-ca"}}).Set(static_cast<double>(*server.authorities_expiry));
    }
  }
}

// A warning is something for the operator to act on. A client's own mistake is not.
LogLevel LevelOf(const absl::Status& status) {
  const bool routine = status.ok() || absl::IsInvalidArgument(status) ||
                       absl::IsCancelled(status) || absl::IsDeadlineExceeded(status);
  return routine ? LogLevel::kInfo : LogLevel::kWarning;
}

}  // namespace

struct Telemetry::Metrics {
  struct OfMethod {
    prometheus::Counter* successes = nullptr;
    prometheus::Counter* bytes = nullptr;
    prometheus::Histogram* seconds = nullptr;
  };

  OfMethod& of(Method method) { return methods[static_cast<size_t>(method)]; }

  prometheus::Registry registry;
  prometheus::Family<prometheus::Counter>& calls =
      Counters(registry, "tensorwell_calls_total", "Calls that have ended, by status.");
  prometheus::Family<prometheus::Counter>& refusals =
      Counters(registry, "tensorwell_refusals_total",
               "Calls and connections that a limit refused or ended.");
  prometheus::Family<prometheus::Counter>& reloads =
      Counters(registry, "tensorwell_reloads_total", "Reloads of certificates and tokens.");
  std::array<OfMethod, kMethodNames.size()> methods;

  prometheus::Counter& scrapes =
      Counters(registry, "exposer_scrapes_total", "Scrapes of this page.").Add({});
  prometheus::Counter& scraped_bytes =
      Counters(registry, "exposer_transferred_bytes_total", "Bytes of those scrapes.").Add({});
  prometheus::Summary& scrape_microseconds =
      prometheus::BuildSummary()
          .Name("exposer_request_latencies")
          .Help("Time to make this page, in microseconds.")
          .Register(registry)
          .Add({}, prometheus::Summary::Quantiles{{0.5, 0.05}, {0.9, 0.01}, {0.99, 0.001}});
};

Telemetry::Telemetry() : metrics_(std::make_unique<Metrics>()) {
  prometheus::Registry& registry = metrics_->registry;
  for (const char* limit : kLimitNames) metrics_->refusals.Add({{"limit", limit}});
  for (const char* result : {"ok", "failed"}) metrics_->reloads.Add({{"result", result}});
  auto& bytes = Counters(registry, "tensorwell_bytes_total", "Bytes of tensors sent or hashed.");
  auto& seconds = prometheus::BuildHistogram()
                      .Name("tensorwell_call_duration_seconds")
                      .Help("Time from a request's arrival to the call's end.")
                      .Register(registry);
  const prometheus::Histogram::BucketBoundaries buckets = {
      0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, 600};
  for (size_t i = 0; i < kMethodNames.size(); ++i) {
    const std::string name = kMethodNames[i];
    Metrics::OfMethod& method = metrics_->methods[i];
    method.successes = &metrics_->calls.Add({{"method", name}, {"status", "OK"}});
    method.seconds = &seconds.Add({{"method", name}}, buckets);
    if (static_cast<Method>(i) <= Method::kDigestTensor)
      method.bytes = &bytes.Add({{"method", name}});
  }
}

Telemetry::~Telemetry() = default;

std::string Telemetry::Scrape(const ServerStats& server) {
  const Clock::time_point start = Clock::now();
  prometheus::Counter& refused = metrics_->refusals.Add({{"limit", "max-connections"}});
  refused.Increment(static_cast<double>(server.refused_connections) - refused.Value());
  prometheus::Registry now;
  AddStats(server, now);
  AddProcess(now);
  const prometheus::TextSerializer text;
  std::string page = text.Serialize(metrics_->registry.Collect()) + text.Serialize(now.Collect());
  metrics_->scrapes.Increment();
  metrics_->scraped_bytes.Increment(static_cast<double>(page.size()));
  metrics_->scrape_microseconds.Observe(
      std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  return page;
}

void Telemetry::CountReload(bool succeeded) {
  metrics_->reloads.Add({{"result", succeeded ? "ok" : "failed"}}).Increment();
}

void Telemetry::AddBytes(CallRecord& call, uint64_t bytes) {
  call.bytes += bytes;
  metrics_->of(call.method).bytes->Increment(static_cast<double>(bytes));
}

void Telemetry::Finish(const CallRecord& call) {
  const double seconds = std::chrono::duration<double>(Clock::now() - call.start).count();
  const char* method = kMethodNames[static_cast<size_t>(call.method)];
  const std::string status = absl::StatusCodeToString(call.status.code());
  prometheus::Counter& calls = call.status.ok()
                                   ? *metrics_->of(call.method).successes
                                   : metrics_->calls.Add({{"method", method}, {"status", status}});
  calls.Increment();
  if (const std::string limit = LimitTag(call.status); !limit.empty()) {
    metrics_->refusals.Add({{"limit", limit}}).Increment();
  }
  metrics_->of(call.method).seconds->Observe(seconds);
  Log(LevelOf(call.status), "call",
      {{"method", method},
       {"status", status},
       {"duration_ms", seconds * 1000},
       {"bytes", call.bytes},
       {"client", call.client},
       {"peer", call.peer},
       call.tensors > 0 ? LogField{"tensors", call.tensors} : LogField{"tensors", ""},
       {"recipe", call.recipe},
       {"message", call.message}});
}

}  // namespace tensorwell::server

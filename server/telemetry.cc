#include "tensorwell/server/telemetry.h"

#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <array>
#include <exception>
#include <vector>

#include "tensorwell/core/machine.h"
#include "tensorwell/core/status.h"
#include "tensorwell/server/log.h"

namespace tensorwell::server {
namespace {

constexpr std::array kMethodNames = {"GenerateTensor", "DigestTensor", "GetServerInfo",
                                     "ServerReflectionInfo", "unknown"};

// Reads the levels that others keep, at each scrape.
class Levels final : public prometheus::Collectable {
 public:
  Levels(const Scheduler& scheduler, const Limits& limits)
      : scheduler_(scheduler), limits_(limits) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    prometheus::Registry page;
    const auto gauge = [&](const char* name, const char* help, uint64_t value) {
      prometheus::BuildGauge().Name(name).Help(help).Register(page).Add({}).Set(value);
    };
    const auto counter = [&](const char* name, const char* help, uint64_t value) {
      prometheus::BuildCounter().Name(name).Help(help).Register(page).Add({}).Increment(value);
    };
    const SchedulerStats stats = scheduler_.stats();
    gauge("tensorwell_active_streams", "Tensor and digest calls in progress.", stats.streams);
    gauge("tensorwell_max_streams", "The value of --max-streams.", limits_.max_streams);
    gauge("tensorwell_heavy_streams", "Calls on a thread of their own.", stats.heavy_streams);
    gauge("tensorwell_budget_used_bytes", "Memory budget in use.", stats.budget_used_bytes);
    gauge("tensorwell_budget_bytes", "The value of --memory-budget.", limits_.memory_budget);
    counter("tensorwell_evictions_total", "Streams ended for going unread.", stats.evictions);
    counter("tensorwell_log_lines_dropped_total", "Log lines lost to a slow reader.",
            DroppedLogLines());
    prometheus::BuildGauge()
        .Name("tensorwell_build_info")
        .Help("The release and its vector target.")
        .Register(page)
        .Add({{"version", std::string(LibraryVersion())}, {"vector_target", VectorTarget()}})
        .Set(1);
    return page.Collect();
  }

 private:
  const Scheduler& scheduler_;
  const Limits limits_;
};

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

  std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();
  prometheus::Family<prometheus::Counter>* calls = nullptr;
  std::array<OfMethod, kMethodNames.size()> methods;
  std::shared_ptr<Levels> levels;
  std::unique_ptr<prometheus::Exposer> exposer;
};

Telemetry::Telemetry(const Scheduler& scheduler, const Limits& limits)
    : metrics_(std::make_unique<Metrics>()) {
  prometheus::Registry& registry = *metrics_->registry;
  metrics_->levels = std::make_shared<Levels>(scheduler, limits);
  metrics_->calls = &prometheus::BuildCounter()
                         .Name("tensorwell_calls_total")
                         .Help("Calls that have ended, by status.")
                         .Register(registry);
  auto& bytes = prometheus::BuildCounter()
                    .Name("tensorwell_bytes_total")
                    .Help("Bytes of tensors sent or hashed.")
                    .Register(registry);
  auto& seconds = prometheus::BuildHistogram()
                      .Name("tensorwell_call_duration_seconds")
                      .Help("Time from a request's arrival to the call's end.")
                      .Register(registry);
  const prometheus::Histogram::BucketBoundaries buckets = {
      0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, 600};
  for (size_t i = 0; i < kMethodNames.size(); ++i) {
    const std::string name = kMethodNames[i];
    Metrics::OfMethod& method = metrics_->methods[i];
    method.successes = &metrics_->calls->Add({{"method", name}, {"status", "OK"}});
    method.seconds = &seconds.Add({{"method", name}}, buckets);
    if (static_cast<Method>(i) <= Method::kDigestTensor)
      method.bytes = &bytes.Add({{"method", name}});
  }
}

Telemetry::~Telemetry() = default;

absl::StatusOr<int> Telemetry::Expose(const std::string& address,
                                      const std::optional<Token>& token) {
  try {
    metrics_->exposer = std::make_unique<prometheus::Exposer>(std::vector<std::string>{
        "listening_ports", address, "num_threads", "2", "request_timeout_ms", "5000"});
  } catch (const std::exception&) {
    return absl::UnavailableError(absl::StrFormat(
        "--metrics-listen %s cannot be bound; choose a free port on one of this host's addresses",
        Quote(address)));
  }
  prometheus::Exposer& exposer = *metrics_->exposer;
  if (token) {
    exposer.RegisterAuth([token](const std::string& /*user*/, const std::string& password) {
      return token->Matches(password);
    });
  }
  exposer.RegisterCollectable(metrics_->registry);
  exposer.RegisterCollectable(metrics_->levels);
  return exposer.GetListeningPorts().front();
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
                                   : metrics_->calls->Add({{"method", method}, {"status", status}});
  calls.Increment();
  metrics_->of(call.method).seconds->Observe(seconds);
  Log(LevelOf(call.status), "call",
      {{"method", method},
       {"status", status},
       {"duration_ms", seconds * 1000},
       {"bytes", call.bytes},
       {"peer", call.peer},
       {"recipe", call.recipe},
       {"message", std::string(call.status.message())}});
}

}  // namespace tensorwell::server

#include "tensorwell/server/server.h"

#include <algorithm>
#include <new>
#include <thread>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tensorwell/core/base/address.h"
#include "tensorwell/core/resources.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/vector_target.h"
#include "tensorwell/core/version.h"
#include "tensorwell/server/net/acceptor.h"
#include "tensorwell/server/net/grpc_server.h"
#include "tensorwell/server/rpc/runtime.h"
#include "tensorwell/server/rpc/service.h"
#include "tensorwell/server/telemetry/log.h"
#include "tensorwell/server/telemetry/metrics_port.h"

namespace tensorwell::server {
namespace {

constexpr uint32_t kDefaultMaxConnections = 4096;

// With no --drain-delay, an idle server stops at once, and a busy one waits at most this long.
constexpr Duration kBusyDrainDelay{5000};

// gRPC fails a call that crosses its GOAWAY, so those of the last connections get time to arrive.
constexpr Duration kLastCallsDelay{250};

absl::StatusOr<uint32_t> MaxConnections(uint32_t asked) {
  const uint32_t most = Acceptor::MostConnections();
  if (asked <= most) return asked == 0 ? std::min(kDefaultMaxConnections, most) : asked;
  return Invalid(
      "--max-connections is %d, but the limit on open files leaves room for %d; lower the flag, or "
      "raise that limit",
      asked, most);
}

absl::StatusOr<std::vector<std::unique_ptr<Listener>>> Listen(const std::string& list) {
  std::vector<internal::Endpoint> endpoints;
  for (const std::string& text : std::vector<std::string>(absl::StrSplit(list, ','))) {
    TW_ASSIGN_OR_RETURN(endpoints.emplace_back(), internal::ParseListenEndpoint("--listen", text));
  }
  std::vector<std::unique_ptr<Listener>> listeners;
  for (const internal::Endpoint& endpoint : endpoints) {
    TW_ASSIGN_OR_RETURN(listeners.emplace_back(), Listener::Open("--listen", endpoint));
  }
  return listeners;
}

ServerStats GatherStats(Runtime& runtime) {
  const Connections::Stats connections = runtime.connections.stats();
  ServerStats stats{.limits = runtime.limits,
                    .scheduler = runtime.scheduler.stats(),
                    .open_connections = connections.open,
                    .accepted_connections = connections.accepted,
                    .refused_connections = connections.refused};
  if (const std::shared_ptr<const TlsMaterial> tls = runtime.secrets.current()->tls) {
    stats.chain_expiry = tls->chain_expiry;
    stats.authorities_expiry = tls->authorities_expiry;
  }
  return stats;
}

MetricsPort::Pages PagesOf(Runtime& runtime) {
  return {
      .allows = [&](auto password) { return runtime.secrets.current()->tokens.Allows(password); },
      .metrics = [&] { return runtime.telemetry.Scrape(GatherStats(runtime)); },
      .serving = [&] { return runtime.phase == Phase::kServing; }};
}

}  // namespace

// Each part uses those above it, and is destroyed before them.
struct Server::Parts {
  std::vector<std::string> addresses;
  ServerOptions options;
  std::unique_ptr<Runtime> runtime;
  std::unique_ptr<GrpcServer> grpc;
  std::unique_ptr<Acceptor> acceptor;
  std::unique_ptr<MetricsPort> metrics;
  std::unique_ptr<Acceptor> metrics_acceptor;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(ServerOptions options) {
  if (options.threads == 0) options.threads = AvailableCpuCount();
  Limits& limits = options.limits;
  TW_ASSIGN_OR_RETURN(limits.max_connections, MaxConnections(limits.max_connections));
  TW_ASSIGN_OR_RETURN(Secrets secrets, LoadSecrets(options.secrets));
  std::vector<std::unique_ptr<Listener>> metrics;
  if (options.metrics_listen) {
    TW_ASSIGN_OR_RETURN(const internal::Endpoint endpoint,
                        internal::ParseListenEndpoint("--metrics-listen", *options.metrics_listen));
    TW_ASSIGN_OR_RETURN(metrics.emplace_back(), Listener::Open("--metrics-listen", endpoint));
  }
  const std::string metrics_address = metrics.empty() ? "" : metrics[0]->endpoint().ToString();
  TW_ASSIGN_OR_RETURN(auto listeners, Listen(options.listen));

  auto parts = std::make_unique<Parts>();
  for (const auto& listener : listeners)
    parts->addresses.push_back(listener->endpoint().ToString());
  parts->options = options;
  parts->runtime =
      std::make_unique<Runtime>(options.threads, limits, std::move(secrets), options.fill_block);
  Runtime& runtime = *parts->runtime;
  const auto tls = [&runtime] { return runtime.secrets.current()->tls; };
  TW_ASSIGN_OR_RETURN(parts->grpc, GrpcServer::Start({limits, options.keepalive_time,
                                                      options.keepalive_timeout, tls},
                                                     MakeService(runtime)));
  const auto adopt = [&runtime, grpc = parts->grpc.get()](int listener, Descriptor socket) {
    if (runtime.connections.Admit(socket.get())) grpc->Adopt(listener, std::move(socket));
  };
  parts->acceptor = std::make_unique<Acceptor>(std::move(listeners), Acceptor::Handler{adopt});
  if (!metrics.empty()) {
    TW_ASSIGN_OR_RETURN(parts->metrics, MetricsPort::Start(PagesOf(runtime)));
    MetricsPort* port = parts->metrics.get();
    parts->metrics_acceptor = std::make_unique<Acceptor>(
        std::move(metrics),
        Acceptor::Handler{
            .adopt = [port](int, Descriptor socket) { port->Adopt(socket.Release()); },
            .fd = port->fd(),
            .serve = [port] { return port->Serve(); }});
  }

  Log(LogLevel::kInfo, "start",
      {{"version", LibraryVersion()},
       {"address", absl::StrJoin(parts->addresses, ",")},
       {"metrics", metrics_address},
       {"threads", static_cast<uint64_t>(options.threads)},
       {"max_connections", uint64_t{limits.max_connections}},
       {"vector_target", VectorTarget()},
       {"tls",
        options.secrets.tls_client_ca ? "mutual" : (options.secrets.tls_cert ? "on" : "off")},
       {"token", runtime.secrets.current()->tokens.empty() ? "none" : "required"}});
  return std::unique_ptr<Server>(new Server(std::move(parts)));
}

Server::Server(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Server::~Server() {
  parts_->acceptor->Close();
  parts_->runtime->phase = Phase::kClosing;
  parts_->runtime->scheduler.Drain(Clock::now());
}

const std::vector<std::string>& Server::addresses() const { return parts_->addresses; }

void Server::Reload() {
  Runtime& runtime = *parts_->runtime;
  try {
    absl::StatusOr<Secrets> secrets = LoadSecrets(parts_->options.secrets);
    runtime.telemetry.CountReload(secrets.ok());
    if (!secrets.ok()) {
      return Log(LogLevel::kError, "reload",
                 {{"result", "failed"}, {"message", std::string(secrets.status().message())}});
    }
    const uint64_t tokens = secrets->tokens.size();
    runtime.secrets.Replace(*std::move(secrets));
    Log(LogLevel::kInfo, "reload", {{"result", "ok"}, {"tokens", tokens}});
  } catch (const std::bad_alloc&) {
    Log(LogLevel::kError, "reload", {{"result", "failed"}, {"message", "out of memory"}});
  }
}

void Server::Drain() {
  Runtime& runtime = *parts_->runtime;
  const Duration timeout = runtime.limits.drain_timeout;
  const Duration delay = parts_->options.drain_delay.value_or(Duration::zero());
  const Clock::time_point start = Clock::now();
  runtime.phase = Phase::kDraining;
  Log(LogLevel::kInfo, "drain", {{"streams", runtime.scheduler.stats().streams}});
  std::this_thread::sleep_for(delay);
  if (!parts_->options.drain_delay) {
    runtime.scheduler.AwaitIdle(start + std::min(kBusyDrainDelay, timeout / 2));
  }

  // A proxy can retry a connection that is refused, but not a call.
  parts_->acceptor->Close();
  if (delay > Duration::zero()) std::this_thread::sleep_for(kLastCallsDelay);
  runtime.phase = Phase::kClosing;
  parts_->grpc->GoAway();
  const uint64_t unfinished = runtime.scheduler.Drain(start + delay + timeout);
  Log(unfinished == 0 ? LogLevel::kInfo : LogLevel::kWarning, "stop",
      {{"unfinished_streams", unfinished}});
}

}  // namespace tensorwell::server

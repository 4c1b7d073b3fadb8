#include "tensorwell/server/server.h"

#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "tensorwell/core/base/address.h"
#include "tensorwell/core/machine.h"
#include "tensorwell/core/status.h"
#include "tensorwell/server/log.h"
#include "tensorwell/server/reflection.h"
#include "tensorwell/server/runtime.h"
#include "tensorwell/server/service.h"

namespace tensorwell::server {
namespace {

// For the last statuses to reach their clients. An idle client may take far longer to acknowledge
// that the connection is closing, and is not waited for.
constexpr Duration kCloseGrace{500};

// Well under the one a second that the protocol allows.
constexpr int kMinPingIntervalMs = 250;

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeCredentials(
    const ServerOptions& options) {
  if (!options.tls_cert && !options.tls_key && !options.tls_client_ca) {
    return grpc::InsecureServerCredentials();
  }
  if (!options.tls_cert || !options.tls_key) {
    return Invalid("%s is missing; TLS needs both --tls-cert and --tls-key",
                   options.tls_cert ? "--tls-key" : "--tls-cert");
  }
  TW_ASSIGN_OR_RETURN(const TlsMaterial tls,
                      LoadTls(*options.tls_cert, *options.tls_key, options.tls_client_ca));
  grpc::SslServerCredentialsOptions ssl(
      tls.client_authorities ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                             : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  ssl.pem_root_certs = tls.client_authorities.value_or("");
  ssl.pem_key_cert_pairs.push_back({tls.private_key, tls.certificate_chain});
  return grpc::SslServerCredentials(ssl);
}

void ConfigureTransport(const ServerOptions& options, grpc::ServerBuilder& builder) {
  // gRPC's refusal does not name our flag, so it is only a backstop for ours.
  const uint64_t backstop = std::max(options.limits.max_request_bytes, Limits().max_request_bytes);
  builder.SetMaxReceiveMessageSize(static_cast<int>(std::min<uint64_t>(4 * backstop, INT_MAX)));

  // Otherwise a second server on the same port would start, and take half the connections.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);

  const auto timeout_ms = static_cast<int>(options.keepalive_timeout.count());
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS,
                             static_cast<int>(options.keepalive_time.count()));
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, timeout_ms);
  builder.AddChannelArgument("grpc.http2.ping_timeout_ms", timeout_ms);  // Newer gRPC goes by this.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kMinPingIntervalMs);
}

}  // namespace

// Destroyed from the bottom up: gRPC's calls need everything above them.
struct Server::Parts {
  std::unique_ptr<Runtime> runtime;
  std::unique_ptr<grpc::Service> tensors;
  std::unique_ptr<grpc::CallbackGenericService> reflection;
  std::unique_ptr<grpc::Server> grpc;
  std::string address;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(ServerOptions options) {
  if (options.threads == 0) options.threads = AvailableCpuCount();
  TW_ASSIGN_OR_RETURN(internal::Endpoint listen,
                      internal::ParseListenEndpoint("--listen", options.listen));
  TW_ASSIGN_OR_RETURN(const auto credentials, MakeCredentials(options));
  std::optional<Token> token;
  if (options.token_file) {
    TW_ASSIGN_OR_RETURN(token, Token::Load(*options.token_file));
  }

  auto parts = std::make_unique<Parts>();
  parts->runtime = std::make_unique<Runtime>(options, token);
  std::string metrics_address;
  if (options.metrics_listen) {
    TW_ASSIGN_OR_RETURN(internal::Endpoint metrics,
                        internal::ParseListenEndpoint("--metrics-listen", *options.metrics_listen));
    TW_ASSIGN_OR_RETURN(metrics.port, parts->runtime->telemetry.Expose(metrics.ToString(), token));
    metrics_address = metrics.ToString();
  }

  parts->tensors = MakeTensorService(*parts->runtime);
  parts->reflection = MakeReflectionService(*parts->runtime);
  grpc::EnableDefaultHealthCheckService(true);
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(listen.ToString(), credentials, &port);
  builder.RegisterService(parts->tensors.get());
  builder.RegisterCallbackGenericService(parts->reflection.get());
  ConfigureTransport(options, builder);
  parts->grpc = builder.BuildAndStart();
  if (parts->grpc == nullptr || port == 0) {
    return absl::UnavailableError(absl::StrFormat(
        "--listen %s cannot be bound; choose a free port on one of this host's addresses",
        Quote(options.listen)));
  }
  parts->grpc->GetHealthCheckService()->SetServingStatus("tensorwell.v1.TensorService", true);
  listen.port = static_cast<uint16_t>(port);
  parts->address = listen.ToString();

  Log(LogLevel::kInfo, "start",
      {{"version", LibraryVersion()},
       {"address", parts->address},
       {"metrics", metrics_address},
       {"threads", static_cast<uint64_t>(options.threads)},
       {"vector_target", VectorTarget()},
       {"tls", options.tls_client_ca ? "mutual" : (options.tls_cert ? "on" : "off")},
       {"token", token ? "required" : "none"}});
  return std::unique_ptr<Server>(new Server(std::move(parts)));
}

Server::Server(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Server::~Server() {
  parts_->runtime->scheduler.Drain(Clock::now());
  parts_->grpc->Shutdown(std::chrono::system_clock::now() + kCloseGrace);
  parts_->grpc->Wait();
}

const std::string& Server::address() const { return parts_->address; }

void Server::Drain() {
  Runtime& runtime = *parts_->runtime;
  parts_->grpc->GetHealthCheckService()->Shutdown();
  Log(LogLevel::kInfo, "drain", {{"streams", runtime.scheduler.stats().streams}});
  const uint64_t unfinished =
      runtime.scheduler.Drain(Clock::now() + runtime.options.limits.drain_timeout);
  Log(unfinished == 0 ? LogLevel::kInfo : LogLevel::kWarning, "stop",
      {{"unfinished_streams", unfinished}});
}

}  // namespace tensorwell::server

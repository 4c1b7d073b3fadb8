#include "tensorwell/server/net/grpc_server.h"

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <grpcpp/grpcpp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <climits>
#include <future>
#include <mutex>
#include <utility>

#include "tensorwell/server/scheduler/upload_slots.h"

// Newer releases take a connection another way, and check a request's size before reading it.
#if __has_include(<grpcpp/passive_listener.h>)
#include <grpcpp/passive_listener.h>
#define TENSORWELL_NEWER_GRPC 1
#else
#define TENSORWELL_NEWER_GRPC 0
#endif

namespace tensorwell::server {
namespace {

// Time for the last statuses to reach their clients. An idle client may take far longer to
// acknowledge that the connection is closing, and is not waited for.
constexpr Duration kCloseGrace{500};

// The protocol lets clients ping once a second, and this leaves a wide margin.
constexpr int kMinPingIntervalMs = 250;
constexpr int kHandshakeTimeoutMs = 20'000;

// gRPC's own refusal does not name our flag, so we read and refuse a slightly oversized request.
constexpr uint64_t kOversizeMargin = uint64_t{4} << 20;

// A connection may open this many calls beyond --max-streams, so that we can refuse them with a
// reason, and so that other methods have room.
constexpr uint32_t kSpareStreams = 128;

// Gives gRPC the certificates, whenever they have changed since its last handshake.
class CertificateFeed {
 public:
  explicit CertificateFeed(const GrpcServer::Options& options) : options_(options) {}

  grpc_server_credentials* NewCredentials(bool mutual) {
    return grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            mutual ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                   : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
            [](void* self, grpc_ssl_server_certificate_config** config) {
              return static_cast<CertificateFeed*>(self)->Fetch(config);
            },
            this));
  }

 private:
  grpc_ssl_certificate_config_reload_status Fetch(grpc_ssl_server_certificate_config** config) {
    const std::lock_guard lock(mutex_);
    const std::shared_ptr<const TlsMaterial> latest = options_.tls();
    if (std::exchange(given_, latest) == latest)
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    const TlsMaterial& tls = *latest;
    const grpc_ssl_pem_key_cert_pair pair{tls.private_key.c_str(), tls.certificate_chain.c_str()};
    // Some releases insist on authorities, even where no client is asked for a certificate.
    const std::string authorities = tls.client_authorities.value_or(tls.certificate_chain);
    *config = grpc_ssl_server_certificate_config_create(authorities.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  const GrpcServer::Options& options_;
  std::mutex mutex_;
  std::shared_ptr<const TlsMaterial> given_;
};

// gRPC's C++ has no class for credentials with a callback.
class WrappedCredentials final : public grpc::ServerCredentials {
 public:
#if TENSORWELL_NEWER_GRPC
  explicit WrappedCredentials(grpc_server_credentials* owned) : ServerCredentials(owned) {}
#else
  explicit WrappedCredentials(grpc_server_credentials* owned) : credentials_(owned) {}
  ~WrappedCredentials() override { grpc_server_credentials_release(credentials_); }

  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>&) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    return grpc_server_add_http2_port(server, address.c_str(), credentials_);
  }

  grpc_server_credentials* credentials_;
#endif
};

void BoundRequests(const Limits& limits, grpc::ServerBuilder& builder) {
  const uint64_t largest = limits.max_request_bytes + kOversizeMargin;
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS,
                             static_cast<int>(limits.max_streams + kSpareStreams));
  // Probes would widen every stream's window to megabytes, read or not. Without them, a request
  // that is not being read can send 64 KiB, and no probe can time out on a slow link.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
#if TENSORWELL_NEWER_GRPC
  builder.SetMaxReceiveMessageSize(static_cast<int>(largest));
#else
  // Older gRPC reads a whole request before it checks the size. Only a memory quota stops it, and
  // past the quota it may reset any stream, not only the oversized one.
  constexpr uint64_t kOtherBytes = uint64_t{32} << 20;
  constexpr uint64_t kBytesPerStream = 96 << 10;
  builder.SetMaxReceiveMessageSize(INT_MAX);
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(
      UploadSlots::kSlots * largest + limits.max_streams * kBytesPerStream + kOtherBytes));
#endif
}

void ConfigurePings(const GrpcServer::Options& options, grpc::ServerBuilder& builder) {
  const auto timeout_ms = static_cast<int>(options.keepalive_timeout.count());
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS,
                             static_cast<int>(options.keepalive_time.count()));
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, timeout_ms);
  builder.AddChannelArgument("grpc.http2.ping_timeout_ms", timeout_ms);  // Newer gRPC goes by this.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kMinPingIntervalMs);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeTimeoutMs);
}

// Sets the options that gRPC's own listener would. A Unix socket refuses these, and needs none.
void TuneTcp(int fd, Duration keepalive_timeout) {
  // A ping waits behind whatever the kernel has yet to send, which on a slow link could otherwise
  // take longer than the keepalive timeout.
  constexpr int kMaxUnsentBytes = 512 << 10;
  // gRPC cannot close a connection while a write is stuck, so the kernel must give up on it.
  const auto timeout_ms = static_cast<int>(keepalive_timeout.count());
  for (const auto& [option, value] :
       {std::pair(TCP_NODELAY, 1), std::pair(TCP_NOTSENT_LOWAT, kMaxUnsentBytes),
        std::pair(TCP_USER_TIMEOUT, timeout_ms)}) {
    setsockopt(fd, IPPROTO_TCP, option, &value, sizeof(value));
  }
}

}  // namespace

// Destroyed from the bottom up.
struct GrpcServer::Parts {
  explicit Parts(Options given) : options(std::move(given)) {}

  const Options options;
  CertificateFeed certificates{options};
  std::unique_ptr<grpc::CallbackGenericService> service;
  std::unique_ptr<grpc::Server> grpc;
#if TENSORWELL_NEWER_GRPC
  std::unique_ptr<grpc::experimental::PassiveListener> acceptor;
#else
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor;
#endif
  std::future<void> shutdown;
};

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(
    Options options, std::unique_ptr<grpc::CallbackGenericService> service) {
  auto parts = std::make_unique<Parts>(std::move(options));
  parts->service = std::move(service);
  const std::shared_ptr<const TlsMaterial> tls = parts->options.tls();
  const std::shared_ptr<grpc::ServerCredentials> credentials =
      tls ? std::make_shared<WrappedCredentials>(
                parts->certificates.NewCredentials(tls->client_authorities.has_value()))
          : grpc::InsecureServerCredentials();
  grpc::ServerBuilder builder;
#if TENSORWELL_NEWER_GRPC
  builder.experimental().AddPassiveListener(credentials, parts->acceptor);
#else
  parts->acceptor = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, credentials);
#endif
  builder.RegisterCallbackGenericService(parts->service.get());
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  BoundRequests(parts->options.limits, builder);
  ConfigurePings(parts->options, builder);
  parts->grpc = builder.BuildAndStart();
  if (parts->grpc == nullptr) return absl::UnavailableError("gRPC cannot start; see the log");
  return std::unique_ptr<GrpcServer>(new GrpcServer(std::move(parts)));
}

GrpcServer::GrpcServer(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

GrpcServer::~GrpcServer() {
  GoAway();
  if (parts_->shutdown.wait_for(kCloseGrace) != std::future_status::ready) {
    grpc_server_cancel_all_calls(parts_->grpc->c_server());
  }
  parts_->shutdown.wait();
}

void GrpcServer::Adopt([[maybe_unused]] int listener, Descriptor connection) {
  TuneTcp(connection.get(), parts_->options.keepalive_timeout);
#if TENSORWELL_NEWER_GRPC
  parts_->acceptor->AcceptConnectedFd(connection.Release()).IgnoreError();
#else
  grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
  parameters.listener_fd = listener;
  parameters.fd = connection.Release();
  parts_->acceptor->HandleNewConnection(&parameters);
#endif
}

void GrpcServer::GoAway() {
  if (parts_->shutdown.valid()) return;
  parts_->shutdown = std::async(std::launch::async, [this] { parts_->grpc->Shutdown(); });
}

}  // namespace tensorwell::server

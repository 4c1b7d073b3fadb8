#include "tensorwell/client/grpc/transport.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <array>
#include <functional>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "tensorwell/core/version.h"
#include "tensorwell/proto/grpc_status.h"

namespace tensorwell::client_internal {

class Channel {
 public:
  Channel(std::function<std::shared_ptr<grpc::Channel>()> connect, const std::string& token)
      : connect_(std::move(connect)),
        authorization_(token.empty() ? "" : "Bearer " + token),
        connection_(connect_()) {}

  const std::string& authorization() const { return authorization_; }

  std::shared_ptr<grpc::Channel> connection() const {
    const std::scoped_lock lock(mutex_);
    return connection_;
  }

  void Reconnect() {
    std::shared_ptr<grpc::Channel> other = connect_();
    const std::scoped_lock lock(mutex_);
    connection_.swap(other);
  }

 private:
  const std::function<std::shared_ptr<grpc::Channel>()> connect_;
  const std::string authorization_;  // Empty without a token.
  mutable std::mutex mutex_;
  std::shared_ptr<grpc::Channel> connection_;
};

namespace {

// What an unread stream can pin in the client. gRPC's own estimate grows without a useful bound.
constexpr int kStreamWindowBytes = 8 << 20;

const char* PathOf(Method method) {
  constexpr std::array kPaths = {
      "/tensorwell.v1.TensorService/GenerateTensor", "/tensorwell.v1.TensorService/GenerateTensors",
      "/tensorwell.v1.TensorService/DigestTensor",   "/tensorwell.v1.TensorService/StreamDigest",
      "/tensorwell.v1.TensorService/GetServerInfo",  "/grpc.health.v1.Health/Check"};
  return kPaths.at(static_cast<size_t>(method));
}

// A URI.
std::string TargetFor(const std::string& address, const Endpoint& named) {
  if (!named.is_socket()) return (address.starts_with('[') ? "ipv6:" : "ipv4:") + address;
  std::string target = "unix:";
  for (const char c : named.socket_path) {
    const auto byte = static_cast<unsigned char>(c);
    target +=
        absl::ascii_isalnum(byte) || c == '/' ? std::string(1, c) : absl::StrFormat("%%%02X", byte);
  }
  return target;
}

grpc::ChannelArguments ArgumentsFor(const Endpoint& named, const RemoteOptions& options) {
  const std::string host = named.is_socket() ? "localhost" : named.host;
  grpc::ChannelArguments arguments;
  arguments.SetUserAgentPrefix("tensorwell/" + std::string(LibraryVersion()));
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, named.is_socket() ? host : named.ToString());
  if (options.tls) {
    const std::string& name = options.tls->server_name;
    // gRPC sends this as it stands for the TLS server name, where a port would defeat routing.
    arguments.SetSslTargetNameOverride(name.empty() ? host : name);
    if (!name.empty()) arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, name);
  }
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kStreamWindowBytes);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 << 20);
  // Retries are the caller's, which knows where to resume. gRPC need only reconnect promptly.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // gRPC sees only a numeric address, which the names in no_proxy would not match.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return arguments;
}

std::shared_ptr<grpc::ChannelCredentials> CredentialsFor(const std::optional<TlsOptions>& tls) {
  if (!tls) return grpc::InsecureChannelCredentials();
  grpc::SslCredentialsOptions options;
  options.pem_root_certs = tls->root_certificates;
  options.pem_cert_chain = tls->certificate_chain;
  options.pem_private_key = tls->private_key;
  return grpc::SslCredentials(options);
}

// A call lives until gRPC has returned all of its operations, even after it is abandoned.
struct Rpc {
  struct Operation {
    Rpc* rpc;
  };

  CallId id = 0;
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;  // Goes before the context.
  grpc::ByteBuffer request;
  grpc::ByteBuffer response;
  grpc::Status status;
  Operation write{this};
  Operation read{this};
  Operation finish{this};
  int pending = 0;
  bool over = false;  // Ended or abandoned.

  void* Begin(Operation& operation) {
    ++pending;
    return &operation;
  }
  void Read() { stream->Read(&response, Begin(read)); }
  void Finish() { stream->Finish(&status, Begin(finish)); }
};

}  // namespace

std::shared_ptr<Channel> OpenChannel(const std::string& address, const Endpoint& named,
                                     const RemoteOptions& options) {
  const auto connect = [target = TargetFor(address, named),
                        credentials = CredentialsFor(options.tls),
                        arguments = ArgumentsFor(named, options)] {
    return grpc::CreateCustomChannel(target, credentials, arguments);
  };
  return std::make_shared<Channel>(connect, options.token);
}

void Reconnect(Channel& channel) { channel.Reconnect(); }

class Poller::State {
 public:
  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    for (auto& [id, rpc] : rpcs_) {
      if (!rpc.over) rpc.context.TryCancel();
    }
    queue_.Shutdown();
    void* tag = nullptr;
    bool ok = false;
    while (queue_.Next(&tag, &ok)) {
    }
  }

  CallId Start(const Channel& channel, Method method, std::string_view request) {
    Rpc& rpc = rpcs_[++last_id_];
    rpc.id = last_id_;
    if (!channel.authorization().empty() && method != Method::kHealthCheck) {
      rpc.context.AddMetadata("authorization", channel.authorization());
    }
    // Corked, the headers, the request and its end leave in one write, and StartCall has no event.
    rpc.context.set_initial_metadata_corked(true);
    rpc.stream =
        grpc::GenericStub(channel.connection()).PrepareCall(&rpc.context, PathOf(method), &queue_);
    rpc.stream->StartCall(nullptr);
    const grpc::Slice slice(request.data(), request.size());
    rpc.request = grpc::ByteBuffer(&slice, 1);
    rpc.stream->WriteLast(rpc.request, grpc::WriteOptions(), rpc.Begin(rpc.write));
    rpc.Read();
    return rpc.id;
  }

  Rpc& Get(CallId id) { return rpcs_.at(id); }

  void Abandon(CallId id) {
    const auto found = rpcs_.find(id);
    if (found == rpcs_.end() || found->second.over) return;
    Rpc& rpc = found->second;
    rpc.over = true;
    rpc.context.TryCancel();
    if (rpc.pending == 0) rpcs_.erase(found);
  }

  std::optional<Event> Poll(std::chrono::milliseconds timeout) {
    slices_.clear();
    const gpr_timespec deadline = gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                                               gpr_time_from_millis(timeout.count(), GPR_TIMESPAN));
    void* tag = nullptr;
    bool ok = false;
    while (queue_.AsyncNext(&tag, &ok, deadline) == grpc::CompletionQueue::GOT_EVENT) {
      const auto* operation = static_cast<Rpc::Operation*>(tag);
      Rpc& rpc = *operation->rpc;
      --rpc.pending;
      std::optional<Event> event = rpc.over ? std::nullopt : Complete(rpc, operation, ok);
      if (rpc.over && rpc.pending == 0) rpcs_.erase(CallId{rpc.id});
      if (event) return event;
    }
    return std::nullopt;
  }

 private:
  std::optional<Event> Complete(Rpc& rpc, const Rpc::Operation* operation, bool ok) {
    if (operation == &rpc.finish) {
      rpc.over = true;
      return Event{.call = rpc.id, .end = FromGrpcStatus(rpc.status)};
    }
    // A failed write also fails the read, so that is the one place to ask why.
    if (operation == &rpc.write) return std::nullopt;
    if (!ok) {
      rpc.Finish();
      return std::nullopt;
    }
    // A buffer that cannot be read gives an empty message, which the caller refuses.
    if (!rpc.response.Dump(&slices_).ok()) slices_.clear();
    rpc.response.Clear();
    pieces_.clear();
    for (const grpc::Slice& slice : slices_) {
      pieces_.push_back(std::as_bytes(std::span(slice.begin(), slice.size())));
    }
    return Event{.call = rpc.id, .message = pieces_};
  }

  grpc::CompletionQueue queue_;
  std::map<CallId, Rpc> rpcs_;
  CallId last_id_ = 0;
  std::vector<grpc::Slice> slices_;  // Keep the last message alive.
  std::vector<std::span<const std::byte>> pieces_;
};

Poller::Poller() : state_(std::make_unique<State>()) {}
Poller::~Poller() = default;

CallId Poller::Start(const Channel& channel, Method method, std::string_view request) {
  return state_->Start(channel, method, request);
}
void Poller::Read(CallId call) { state_->Get(call).Read(); }
void Poller::Finish(CallId call) { state_->Get(call).Finish(); }
void Poller::Abandon(CallId call) { state_->Abandon(call); }

std::optional<Poller::Event> Poller::Poll(std::chrono::milliseconds timeout) {
  return state_->Poll(timeout);
}

}  // namespace tensorwell::client_internal

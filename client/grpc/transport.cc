#include "tensorwell/client/grpc/transport.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <functional>
#include <map>
#include <mutex>
#include <utility>
#include <variant>
#include <vector>

#include "tensorwell/client/driver/channel_settings.h"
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

grpc::ChannelArguments ArgumentsFor(const ChannelSettings& settings) {
  grpc::ChannelArguments arguments;
  arguments.SetUserAgentPrefix("tensorwell/" + std::string(LibraryVersion()));
  for (const auto& [name, value] : settings.arguments) {
    if (const int* number = std::get_if<int>(&value)) {
      arguments.SetInt(name, *number);
    } else {
      arguments.SetString(name, std::get<std::string>(value));
    }
  }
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

class QueuedCalls final : public GrpcNetwork {
 public:
  QueuedCalls() = default;
  QueuedCalls(const QueuedCalls&) = delete;
  QueuedCalls& operator=(const QueuedCalls&) = delete;

  ~QueuedCalls() override {
    for (auto& [id, rpc] : rpcs_) {
      if (!rpc.over) rpc.context.TryCancel();
    }
    queue_.Shutdown();
    void* tag = nullptr;
    bool ok = false;
    while (queue_.Next(&tag, &ok)) {
    }
  }

  CallId Start(const Replica& replica, Method method, std::string request) override {
    const Channel& channel = *replica.channel;
    Rpc& rpc = rpcs_[++last_id_];
    rpc.id = last_id_;
    if (!channel.authorization().empty() && NeedsToken(method)) {
      rpc.context.AddMetadata("authorization", channel.authorization());
    }
    // Corked, the headers, the request and its end leave in one write, and StartCall has no event.
    rpc.context.set_initial_metadata_corked(true);
    rpc.stream = grpc::GenericStub(channel.connection())
                     .PrepareCall(&rpc.context, std::string(PathOf(method)), &queue_);
    rpc.stream->StartCall(nullptr);
    const grpc::Slice slice(request.data(), request.size());
    rpc.request = grpc::ByteBuffer(&slice, 1);
    rpc.stream->WriteLast(rpc.request, grpc::WriteOptions(), rpc.Begin(rpc.write));
    rpc.Read();
    return rpc.id;
  }

  void Read(CallId id) override { rpcs_.at(id).Read(); }
  void Finish(CallId id) override { rpcs_.at(id).Finish(); }
  void Reconnect(const Replica& replica) override { replica.channel->Reconnect(); }

  void Abandon(CallId id) override {
    const auto found = rpcs_.find(id);
    if (found == rpcs_.end() || found->second.over) return;
    Rpc& rpc = found->second;
    rpc.over = true;
    rpc.context.TryCancel();
    if (rpc.pending == 0) rpcs_.erase(found);
  }

  std::optional<CallEvent> Poll(std::chrono::milliseconds timeout) override {
    slices_.clear();
    const gpr_timespec deadline = gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                                               gpr_time_from_millis(timeout.count(), GPR_TIMESPAN));
    void* tag = nullptr;
    bool ok = false;
    while (queue_.AsyncNext(&tag, &ok, deadline) == grpc::CompletionQueue::GOT_EVENT) {
      const auto* operation = static_cast<Rpc::Operation*>(tag);
      Rpc& rpc = *operation->rpc;
      --rpc.pending;
      std::optional<CallEvent> event = rpc.over ? std::nullopt : Complete(rpc, operation, ok);
      if (rpc.over && rpc.pending == 0) rpcs_.erase(CallId{rpc.id});
      if (event) return event;
    }
    return std::nullopt;
  }

 private:
  std::optional<CallEvent> Complete(Rpc& rpc, const Rpc::Operation* operation, bool ok) {
    if (operation == &rpc.finish) {
      rpc.over = true;
      return CallEvent{.call = rpc.id, .end = FromGrpcStatus(rpc.status)};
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
    return CallEvent{.call = rpc.id, .message = pieces_};
  }

  grpc::CompletionQueue queue_;
  std::map<CallId, Rpc> rpcs_;
  CallId last_id_ = 0;
  std::vector<grpc::Slice> slices_;  // Keep the last message alive.
  std::vector<std::span<const std::byte>> pieces_;
};

}  // namespace

std::shared_ptr<Channel> OpenChannel(const Replica& replica, const RemoteOptions& options) {
  const ChannelSettings settings = SettingsFor(replica, options);
  const auto connect = [target = settings.target, credentials = CredentialsFor(options.tls),
                        arguments = ArgumentsFor(settings)] {
    return grpc::CreateCustomChannel(target, credentials, arguments);
  };
  return std::make_shared<Channel>(connect, options.token);
}

std::unique_ptr<GrpcNetwork> GrpcNetwork::Create() { return std::make_unique<QueuedCalls>(); }

}  // namespace tensorwell::client_internal

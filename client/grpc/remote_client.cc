#include "tensorwell/client/grpc/remote_client.h"

#include <algorithm>
#include <array>
#include <map>
#include <thread>
#include <utility>

#include "tensorwell/client/grpc/transport.h"
#include "tensorwell/client/protocol/deadline.h"
#include "tensorwell/client/protocol/digest.h"
#include "tensorwell/client/protocol/failure.h"
#include "tensorwell/client/protocol/replica_set.h"
#include "tensorwell/client/protocol/responses.h"
#include "tensorwell/client/protocol/transfer.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/credentials.h"
#include "tensorwell/v1/tensor_service.pb.h"

namespace tensorwell {
namespace client_internal {
namespace {

absl::Status CancelledStatus() { return absl::CancelledError("the call was cancelled"); }

absl::Status CheckRetryOptions(const RetryOptions& retry) {
  struct Field {
    const char* name;
    std::chrono::milliseconds value;
    int least_milliseconds;
  };
  for (const auto& [name, value, least] :
       {Field{"connect_timeout", retry.connect_timeout, 0},
        Field{"retry_timeout", retry.retry_timeout, 0},
        Field{"silence_timeout", retry.silence_timeout, 1},
        Field{"initial_backoff", retry.initial_backoff, 1},
        Field{"max_backoff", retry.max_backoff, 1},
        Field{"timeout", retry.timeout.value_or(kMaxTimeout), 1}}) {
    if (value.count() < least || value > kMaxTimeout) {
      return Invalid("%s is %d ms; use from %d ms to a year", name, value.count(), least);
    }
  }
  return absl::OkStatus();
}

absl::Status ResolveCredentials(RemoteOptions& options) {
  if (!options.token.empty()) {
    TW_ASSIGN_OR_RETURN(options.token, ReadToken("token", options.token));
  }
  if (!options.tls) return absl::OkStatus();
  const TlsOptions& tls = *options.tls;
  if (!tls.root_certificates.empty()) {
    TW_RETURN_IF_ERROR(CheckCertificates("tls.root_certificates", tls.root_certificates));
  }
  if (tls.certificate_chain.empty() && tls.private_key.empty()) return absl::OkStatus();
  return CheckIdentity("tls.certificate_chain", tls.certificate_chain, "tls.private_key",
                       tls.private_key);
}

// Runs the session to its end on this thread.
absl::Status Drive(Session& session, GrpcNetwork& network, const CallOptions& options) {
  if (options.timeout_start) session.JoinRead(*options.timeout_start);
  std::optional<CallEvent> event;
  Clock::duration waited = {};
  while (!IsCancelled(options.cancellation)) {
    TW_RETURN_IF_ERROR(session.Step(event, waited));
    if (options.progress) options.progress(session.done_bytes());
    if (session.done()) break;
    const Clock::time_point start = Clock::now();
    event = network.Poll(session.max_wait());
    waited = Clock::now() - start;
  }
  return session.complete() ? absl::OkStatus() : CancelledStatus();
}

absl::StatusOr<ServerInfo> ReadServerInfo(const std::string& response) {
  v1::GetServerInfoResponse message;
  if (!message.ParseFromString(response)) return Malformed();
  const v1::Limits& limits = message.limits();
  return ServerInfo{
      .version = message.version(),
      .stream_versions = {message.stream_versions().begin(), message.stream_versions().end()},
      .vector_target = message.vector_target(),
      .thread_count = static_cast<int>(message.thread_count()),
      .grpc_version = message.grpc_version(),
      .limits = {{"memory_budget_bytes", limits.memory_budget_bytes()},
                 {"max_streams", limits.max_streams()},
                 {"max_heavy_streams", limits.max_heavy_streams()},
                 {"max_request_bytes", limits.max_request_bytes()},
                 {"max_work", limits.max_work()},
                 {"max_chunk_bytes", limits.max_chunk_bytes()},
                 {"stall_timeout_seconds", limits.stall_timeout_seconds()},
                 {"drain_timeout_seconds", limits.drain_timeout_seconds()},
                 {"max_connections", limits.max_connections()},
                 {"max_batch_tensors", limits.max_batch_tensors()}}};
}

using Answers = std::map<const Replica*, absl::StatusOr<std::string>>;

// Asks every replica at once, one time, with an empty request.
absl::StatusOr<Answers> AskAll(const std::vector<NamedServer>& servers, Method method,
                               std::chrono::milliseconds silence, const Deadline& deadline,
                               const Cancellation* cancellation) {
  const std::unique_ptr<GrpcNetwork> network = GrpcNetwork::Create();
  Answers answers;
  std::map<CallId, Replica*> asked;
  for (const NamedServer& server : servers) {
    for (const std::shared_ptr<Replica>& replica : server.replicas) {
      if (answers.emplace(replica.get(), NoAnswer(silence)).second) {
        asked[network->Start(*replica, method, {})] = replica.get();
      }
    }
  }
  for (const auto end = Clock::now() + silence; !asked.empty() && Clock::now() < end;) {
    if (IsCancelled(cancellation)) return CancelledStatus();
    if (deadline.HasPassed(Clock::now())) {
      for (const auto& [call, replica] : asked) {
        if (!answers.at(replica).ok()) answers.at(replica) = deadline.Error("no answer");
      }
      break;
    }
    const std::optional<CallEvent> event = network->Poll(kTick);
    if (!event) continue;
    Replica* replica = asked.at(event->call);
    if (event->end) {
      if (!event->end->ok()) answers.at(replica) = CleanStatus(*event->end);
      asked.erase(event->call);
    } else {
      answers.at(replica) = Gather(event->message);
      replica->has_answered = true;
      network->Finish(event->call);
    }
  }
  return answers;
}

class RemoteClient final : public Client {
 public:
  RemoteClient(const std::vector<Endpoint>& endpoints, RemoteOptions options, Resolver resolver)
      : options_(std::move(options)), replicas_(endpoints, ReplicaDriver(std::move(resolver))) {}

  absl::StatusOr<std::vector<ServerInfo>> GetInfo(const CallOptions& options) const override {
    std::vector<ServerInfo> infos;
    const auto read = [&](const Replica& replica, const std::string& response) {
      TW_ASSIGN_OR_RETURN(ServerInfo info, ReadServerInfo(response));
      info.address = replica.label;
      infos.push_back(std::move(info));
      return absl::OkStatus();
    };
    TW_RETURN_IF_ERROR(Survey(Method::kGetServerInfo, read, options));
    return infos;
  }

  absl::Status CheckHealth(const CallOptions& options) const override {
    const auto read = [](const Replica& /*replica*/, const std::string& response) {
      return ReadHealth(std::array{std::as_bytes(std::span(response))});
    };
    return Survey(Method::kHealthCheck, read, options);
  }

 private:
  using ReadAnswer = std::function<absl::Status(const Replica&, const std::string& response)>;

  ReplicaSet::Driver ReplicaDriver(Resolver resolver) const {
    ReplicaSet::Driver driver = SystemReplicaDriver(std::move(resolver));
    driver.open_channel = [this](const Replica& replica) { return OpenChannel(replica, options_); };
    return driver;
  }

  // OK if each name has an address whose answer `read` takes.
  absl::Status Survey(Method method, const ReadAnswer& read, const CallOptions& options) const {
    const Deadline deadline(options_.retry, options.timeout_start.value_or(Clock::now()));
    while (replicas_.AwaitsFirstLookups(Clock::now(), options_.retry.connect_timeout)) {
      if (IsCancelled(options.cancellation)) return CancelledStatus();
      if (deadline.HasPassed(Clock::now())) return deadline.Error("a name still to look up");
      std::this_thread::sleep_for(kLookupTick);
    }
    const ReplicaSet::Servers servers = replicas_.Snapshot(Clock::now(), kLookupLifetime);
    TW_ASSIGN_OR_RETURN(
        const Answers answers,
        AskAll(*servers, method, options_.retry.silence_timeout, deadline, options.cancellation));

    std::vector<absl::Status> failures;
    for (const NamedServer& server : *servers) {
      if (server.replicas.empty()) failures.push_back(AtServer(server.name, server.lookup));
      std::vector<absl::Status> own;
      for (const std::shared_ptr<Replica>& replica : server.replicas) {
        const absl::StatusOr<std::string>& answer = answers.at(replica.get());
        const absl::Status status = answer.ok() ? read(*replica, *answer) : answer.status();
        if (!status.ok()) own.push_back(AtServer(replica->label, status));
      }
      if (own.size() == server.replicas.size()) {
        failures.insert(failures.end(), own.begin(), own.end());
      }
    }
    if (failures.empty()) return absl::OkStatus();
    const bool unreachable = std::ranges::all_of(
        answers, [](const auto& entry) { return absl::IsUnavailable(entry.second.status()); });
    if (unreachable) return Unreachable(options_, failures);
    return failures.size() == 1 ? failures[0] : Combine("several servers failed", failures);
  }

  // The bytes go to `visitor`, or if that is null, to each item's `out`.
  absl::Status RunTransfer(std::span<const TransferItem> items, const BatchChunkVisitor* visitor,
                           const CallOptions& options) const {
    TransferVisitor visit = [&](size_t index, uint64_t byte_offset, std::span<const std::byte> data,
                                const std::shared_ptr<const void>& /*owner*/) {
      if (IsCancelled(options.cancellation)) return CancelledStatus();
      return (*visitor)(index, byte_offset, data);
    };
    const std::unique_ptr<GrpcNetwork> network = GrpcNetwork::Create();
    const std::unique_ptr<Session> session = MakeTransfer(
        replicas_, options_, *network, items, visitor != nullptr ? std::move(visit) : nullptr);
    return Drive(*session, *network, options);
  }

  absl::Status FillSelection(const Selection& selection, std::span<std::byte> out,
                             const CallOptions& options) const override {
    return RunTransfer(std::array{ItemOf(selection.reader, selection.range(), out)}, nullptr,
                       options);
  }

  absl::Status VisitSelection(const Selection& selection, const ChunkVisitor& visitor,
                              const CallOptions& options) const override {
    const BatchChunkVisitor visit = [&](size_t /*index*/, uint64_t byte_offset,
                                        std::span<const std::byte> data) {
      return visitor(byte_offset, data);
    };
    return RunTransfer(std::array{ItemOf(selection.reader, selection.range())}, &visit, options);
  }

  absl::Status FillSelections(std::span<Selection> selections,
                              std::span<const std::span<std::byte>> outs,
                              const CallOptions& options) const override {
    std::vector<TransferItem> items(selections.size());
    for (size_t i = 0; i < items.size(); ++i)
      items[i] = ItemOf(selections[i].reader, selections[i].range(), outs[i]);
    return RunTransfer(items, nullptr, options);
  }

  absl::Status VisitSelections(std::span<Selection> selections, const BatchChunkVisitor& visitor,
                               const CallOptions& options) const override {
    std::vector<TransferItem> items(selections.size());
    for (size_t i = 0; i < items.size(); ++i)
      items[i] = ItemOf(selections[i].reader, selections[i].range());
    return RunTransfer(items, &visitor, options);
  }

  absl::StatusOr<std::string> DigestSelection(const Selection& selection,
                                              const CallOptions& options) const override {
    const std::unique_ptr<GrpcNetwork> network = GrpcNetwork::Create();
    DigestSession session(replicas_, options_, *network, selection.reader, selection.range());
    TW_RETURN_IF_ERROR(Drive(session, *network, options));
    return *session.sha256();
  }

  const RemoteOptions options_;
  mutable ReplicaSet replicas_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Client>> ConnectWith(const RemoteOptions& options,
                                                    Resolver resolver) {
  TW_ASSIGN_OR_RETURN(const std::vector<Endpoint> endpoints,
                      internal::ParseEndpoints(options.servers));
  TW_RETURN_IF_ERROR(CheckRetryOptions(options.retry));
  RemoteOptions resolved = options;
  TW_RETURN_IF_ERROR(ResolveCredentials(resolved));
  return std::make_unique<RemoteClient>(endpoints, std::move(resolved), std::move(resolver));
}

}  // namespace client_internal

absl::StatusOr<std::unique_ptr<Client>> Client::Connect(const RemoteOptions& options) {
  return client_internal::ConnectWith(options, client_internal::ResolveWithSystem);
}

}  // namespace tensorwell

#include "tensorwell/client/grpc/remote_client.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "tensorwell/client/protocol/digest.h"
#include "tensorwell/client/protocol/failure.h"
#include "tensorwell/client/protocol/messages.h"
#include "tensorwell/client/protocol/replica_set.h"
#include "tensorwell/client/protocol/transfer.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/credentials.h"

namespace tensorwell {
namespace client_internal {
namespace {

constexpr std::chrono::hours kMaxTimeout(24 * 365);

absl::Status CheckRetryOptions(const RetryOptions& retry) {
  struct Field {
    const char* name;
    std::chrono::milliseconds value;
    int least_milliseconds;
  };
  for (const auto& [name, value, least] : {Field{"connect_timeout", retry.connect_timeout, 0},
                                           Field{"retry_timeout", retry.retry_timeout, 0},
                                           Field{"silence_timeout", retry.silence_timeout, 1},
                                           Field{"initial_backoff", retry.initial_backoff, 1},
                                           Field{"max_backoff", retry.max_backoff, 1}}) {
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

using Answers = std::map<const Replica*, absl::StatusOr<std::string>>;

// Asks every replica at once, one time, with an empty request.
absl::StatusOr<Answers> AskAll(const std::vector<NamedServer>& servers, Method method,
                               std::chrono::milliseconds timeout,
                               const Cancellation* cancellation) {
  Poller poller;
  Answers answers;
  std::map<CallId, Replica*> asked;
  for (const NamedServer& server : servers) {
    for (const std::shared_ptr<Replica>& replica : server.replicas) {
      if (answers.emplace(replica.get(), NoAnswer(timeout)).second) {
        asked[poller.Start(*replica->channel, method, {})] = replica.get();
      }
    }
  }
  for (const auto deadline = Clock::now() + timeout; !asked.empty() && Clock::now() < deadline;) {
    if (IsCancelled(cancellation)) return CancelledStatus();
    const std::optional<Poller::Event> event = poller.Poll(kTick);
    if (!event) continue;
    Replica* replica = asked.at(event->call);
    if (event->end) {
      if (!event->end->ok()) answers.at(replica) = Tidy(*event->end);
      asked.erase(event->call);
    } else {
      answers.at(replica) = Gather(event->message);
      replica->heard = true;
      poller.Finish(event->call);
    }
  }
  return answers;
}

class RemoteClient final : public Client {
 public:
  RemoteClient(const std::vector<Endpoint>& endpoints, const RemoteOptions& options,
               Resolver resolver)
      : replicas_(endpoints, options, std::move(resolver)) {}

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
      return ReadHealth(response);
    };
    return Survey(Method::kHealthCheck, read, options);
  }

 private:
  using ReadAnswer = std::function<absl::Status(const Replica&, const std::string& response)>;

  // OK if each name has an address whose answer `read` takes.
  absl::Status Survey(Method method, const ReadAnswer& read, const CallOptions& options) const {
    TW_RETURN_IF_ERROR(replicas_.AwaitFirstLookups(options.cancellation));
    const ReplicaSet::Servers servers = replicas_.Snapshot(kLookupLifetime);
    TW_ASSIGN_OR_RETURN(
        const Answers answers,
        AskAll(*servers, method, replicas_.options().retry.silence_timeout, options.cancellation));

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
    if (unreachable) return Unreachable(replicas_.options(), failures);
    return failures.size() == 1 ? failures[0] : Combine("several servers failed", failures);
  }

  static TransferItem ItemFor(const Selection& selection, std::span<std::byte> out = {}) {
    const uint64_t begin = selection.first * selection.reader.dtype().size();
    return {&selection.reader, begin, begin + selection.byte_size(), out};
  }

  absl::Status FillSelection(const Selection& selection, std::span<std::byte> out,
                             const CallOptions& options) const override {
    return TransferItems(replicas_, std::array{ItemFor(selection, out)}, nullptr, options);
  }

  absl::Status VisitSelection(const Selection& selection, const ChunkVisitor& visitor,
                              const CallOptions& options) const override {
    const BatchChunkVisitor visit = [&](size_t /*index*/, uint64_t byte_offset,
                                        std::span<const std::byte> data) {
      return visitor(byte_offset, data);
    };
    return TransferItems(replicas_, std::array{ItemFor(selection)}, &visit, options);
  }

  absl::Status FillSelections(std::span<Selection> selections,
                              std::span<const std::span<std::byte>> outs,
                              const CallOptions& options) const override {
    std::vector<TransferItem> items(selections.size());
    for (size_t i = 0; i < items.size(); ++i) items[i] = ItemFor(selections[i], outs[i]);
    return TransferItems(replicas_, items, nullptr, options);
  }

  absl::Status VisitSelections(std::span<Selection> selections, const BatchChunkVisitor& visitor,
                               const CallOptions& options) const override {
    std::vector<TransferItem> items(selections.size());
    for (size_t i = 0; i < items.size(); ++i) items[i] = ItemFor(selections[i]);
    return TransferItems(replicas_, items, &visitor, options);
  }

  absl::StatusOr<std::string> DigestSelection(const Selection& selection,
                                              const CallOptions& options) const override {
    return DigestOnReplica(replicas_, selection.reader, selection.range(), options);
  }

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
  return std::make_unique<RemoteClient>(endpoints, resolved, std::move(resolver));
}

}  // namespace client_internal

absl::StatusOr<std::unique_ptr<Client>> Client::Connect(const RemoteOptions& options) {
  return client_internal::ConnectWith(options, client_internal::ResolveWithSystem);
}

}  // namespace tensorwell

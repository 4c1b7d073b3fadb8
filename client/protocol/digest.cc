#include "tensorwell/client/protocol/digest.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "tensorwell/client/protocol/failure.h"
#include "tensorwell/client/protocol/messages.h"
#include "tensorwell/client/protocol/supervisor.h"
#include "tensorwell/core/status.h"

namespace tensorwell::client_internal {
namespace {

class RemoteDigest {
 public:
  RemoteDigest(ReplicaSet& replicas, Query query, const Range& range, const CallOptions& options)
      : query_(std::move(query)),
        range_(range),
        options_(options),
        supervisor_(replicas, options.cancellation) {}

  absl::StatusOr<std::string> Run() {
    while (!progress_.sha256) {
      if (Supervisor::Peer* peer = stream_ == 0 ? supervisor_.Pick() : nullptr) Open(*peer);
      TW_ASSIGN_OR_RETURN(const Supervisor::Event event, supervisor_.Next());
      TW_RETURN_IF_ERROR(Handle(event));
      if (options_.progress) options_.progress(progress_.bytes_done);
    }
    supervisor_.Drain();
    return *progress_.sha256;
  }

 private:
  void Open(Supervisor::Peer& peer) {
    // Hashing a byte takes about as long as making a word.
    const Reader& reader = query_.reader();
    const uint64_t work =
        std::max(reader.cost(range_).work, range_.count.value_or(0) * reader.dtype().size());
    streaming_ = !Supervisor::IsOlder(peer);
    hashed_bytes_ = 0;
    stream_ =
        streaming_
            ? supervisor_.Open(peer, Method::kStreamDigest,
                               query_.StreamDigestRequest(range_, supervisor_.delivery()), work)
            : supervisor_.Open(peer, Method::kDigestTensor, query_.DigestRequest(range_), work);
  }

  absl::Status Handle(const Supervisor::Event& event) {
    if (event.kind == Supervisor::Event::kMessage) return Receive(Gather(event.message));
    if (event.kind != Supervisor::Event::kNothing) stream_ = 0;
    if (event.kind != Supervisor::Event::kRefused) return absl::OkStatus();
    if (Judge(event.refusal, false) != Verdict::kElsewhere) {
      return supervisor_.Reject(event.stream, event.refusal);
    }
    supervisor_.Withdraw(event.stream, /*peer_is_older=*/true);
    return absl::OkStatus();
  }

  absl::Status Receive(const std::string& response) {
    const absl::StatusOr<DigestProgress> news = streaming_
                                                    ? query_.ReadStreamDigest(response, range_)
                                                    : query_.ReadDigest(response, range_);
    if (!news.ok()) return supervisor_.Reject(std::exchange(stream_, 0), news.status());
    progress_ = {std::max(progress_.bytes_done, news->bytes_done), news->sha256};
    if (progress_.sha256) {
      supervisor_.Close(stream_);
    } else {
      supervisor_.Beat(stream_, /*advanced=*/news->bytes_done > hashed_bytes_);
      hashed_bytes_ = std::max(hashed_bytes_, news->bytes_done);
    }
    return absl::OkStatus();
  }

  const Query query_;
  const Range range_;
  const CallOptions& options_;
  Supervisor supervisor_;
  CallId stream_ = 0;
  bool streaming_ = false;
  uint64_t hashed_bytes_ = 0;  // By this stream.
  DigestProgress progress_;    // Of the attempt that got furthest.
};

}  // namespace

absl::StatusOr<std::string> DigestOnReplica(ReplicaSet& replicas, const Reader& reader,
                                            const Range& range, const CallOptions& options) {
  TW_RETURN_IF_ERROR(replicas.AwaitFirstLookups(options.cancellation));
  TW_ASSIGN_OR_RETURN(Query query, Query::Create(reader));
  return RemoteDigest(replicas, std::move(query), range, options).Run();
}

}  // namespace tensorwell::client_internal

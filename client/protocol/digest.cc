#include "tensorwell/client/protocol/digest.h"

#include <algorithm>
#include <utility>

#include "tensorwell/core/status.h"

namespace tensorwell::client_internal {

DigestSession::DigestSession(ReplicaSet& replicas, const RemoteOptions& options, Network& network,
                             const Reader& reader, const Range& range)
    : Session(replicas, options, network),
      request_(reader, range),
      range_(range),
      total_bytes_(range.count.value_or(0) * reader.dtype().size()),
      // Hashing a byte takes about as long as making a word.
      work_(std::max(reader.cost(range).work, total_bytes_)) {}

absl::Status DigestSession::StartCalls() {
  Supervisor::ReplicaState* replica = call_ == 0 ? supervisor().Pick() : nullptr;
  if (replica == nullptr) return absl::OkStatus();
  TW_ASSIGN_OR_RETURN(std::string request, request_.EncodeDigest(supervisor().delivery()));
  hashed_bytes_ = 0;
  call_ = supervisor().Open(*replica, Method::kStreamDigest, std::move(request), work_);
  return absl::OkStatus();
}

absl::StatusOr<DigestResponse> DigestSession::Check(Pieces message) const {
  TW_ASSIGN_OR_RETURN(DigestResponse response, ParseDigestResponse(message));
  if (!response.sha256) return response;
  TW_RETURN_IF_ERROR(request_.CheckHeader(response.header));
  if (response.header.range != range_) return absl::DataLossError("a digest is of another range");
  return response;
}

absl::Status DigestSession::OnMessage(const CallEvent& event) {
  const absl::StatusOr<DigestResponse> response = Check(event.message);
  if (!response.ok()) return supervisor().Reject(std::exchange(call_, 0), response.status());
  sha256_ = response->sha256;
  const uint64_t hashed = sha256_ ? total_bytes_ : std::min(response->bytes_done, total_bytes_);
  if (sha256_) {
    supervisor().Close(call_);
  } else {
    supervisor().AcceptHeartbeat(call_, /*advanced=*/hashed > hashed_bytes_);
  }
  hashed_bytes_ = std::max(hashed_bytes_, hashed);
  done_bytes_ = std::max(done_bytes_, hashed);
  return absl::OkStatus();
}

absl::Status DigestSession::OnRefused(CallId /*call*/, const absl::Status& refusal) {
  return supervisor().Reject(std::exchange(call_, 0), refusal);
}

}  // namespace tensorwell::client_internal

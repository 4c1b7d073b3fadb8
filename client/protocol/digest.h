#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tensorwell/client/protocol/request.h"
#include "tensorwell/client/protocol/session.h"
#include "tensorwell/core/generator.h"

namespace tensorwell::client_internal {

// Has one replica hash a range of a window, and starts again on another if it fails.
class DigestSession final : public Session {
 public:
  // `reader` must outlive the session, and `range` must have its count.
  DigestSession(ReplicaSet& replicas, const RemoteOptions& options, Network& network,
                const Reader& reader, const Range& range);

  bool complete() const override { return sha256_.has_value(); }
  uint64_t done_bytes() const override { return done_bytes_; }
  uint64_t total_bytes() const override { return total_bytes_; }

  // In hex, once it is complete.
  const std::optional<std::string>& sha256() const { return sha256_; }

 private:
  absl::Status StartCalls() override;
  absl::Status OnMessage(const CallEvent& event) override;
  absl::Status OnRefused(CallId call, const absl::Status& refusal) override;
  void OnLost(CallId /*call*/) override { call_ = 0; }

  absl::StatusOr<DigestResponse> Check(Pieces message) const;

  const CallRequest request_;
  const Range range_;
  const uint64_t total_bytes_;
  const uint64_t work_;
  CallId call_ = 0;
  uint64_t hashed_bytes_ = 0;  // By this call.
  uint64_t done_bytes_ = 0;    // By the call that got furthest.
  std::optional<std::string> sha256_;
};

}  // namespace tensorwell::client_internal

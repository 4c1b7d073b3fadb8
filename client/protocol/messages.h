#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorwell/client/client.h"
#include "tensorwell/core/generator.h"

// Requests and responses as bytes. With batch_query.cc, the client's only use of Protobuf.
namespace tensorwell::client_internal {

// How a server is asked to send its answer.
struct Delivery {
  size_t chunk_bytes = 0;
  std::chrono::duration<double> heartbeat = {};
};

struct DigestProgress {
  uint64_t bytes_done = 0;
  std::optional<std::string> sha256 = {};  // Absent in a heartbeat.
};

// Whether the window is all of its tensor, and so need not be sent.
bool IsWhole(const Reader& reader);

// The requests for one window, and the check that a server understood them as this client does.
// Replicas that all agree with the client agree with each other.
class Query {
 public:
  // `reader` must outlive the query.
  static absl::StatusOr<Query> Create(const Reader& reader);

  const Reader& reader() const { return *reader_; }

  std::string GenerateRequest(const Range& range, const Delivery& delivery) const;
  std::string DigestRequest(const Range& range) const;
  std::string StreamDigestRequest(const Range& range, const Delivery& delivery) const;

  // Works out the header that this release sends for `range`, so that checking it takes only a
  // comparison. Optional: it is for the time that the caller would spend waiting.
  void Anticipate(const Range& range);

  // DATA_LOSS if the header is unreadable, and FAILED_PRECONDITION if it is of another tensor.
  absl::Status CheckHeader(const std::string& header) const;

  // What a response of DigestTensor or of StreamDigest says, after the same check.
  absl::StatusOr<DigestProgress> ReadDigest(const std::string& response, const Range& range) const;
  absl::StatusOr<DigestProgress> ReadStreamDigest(const std::string& response,
                                                  const Range& range) const;

 private:
  explicit Query(const Reader& reader) : reader_(&reader) {}

  const Reader* reader_;
  std::optional<std::string> anticipated_header_;
  std::string spec_and_window_;  // Serialised once, as both kinds of request begin.
};

absl::StatusOr<ServerInfo> ReadServerInfo(const std::string& response);

// UNAVAILABLE unless it says SERVING.
absl::Status ReadHealth(const std::string& response);

}  // namespace tensorwell::client_internal

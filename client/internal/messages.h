#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorwell/client/client.h"
#include "tensorwell/core/generator.h"

// Requests and responses as bytes. This is the client's only use of Protobuf.
namespace tensorwell::client_internal {

// The requests for one window, and the check that a server understood them as this client does.
// Replicas that all agree with the client agree with each other.
class Query {
 public:
  // `reader` must outlive the query.
  static absl::StatusOr<Query> Create(const Reader& reader);

  // About the size of a request, in bytes.
  size_t size() const { return spec_and_window_.size(); }

  std::string GenerateRequest(const Range& range, size_t chunk_bytes) const;
  std::string DigestRequest(const Range& range) const;

  // Works out the header that this release sends for `range`, so that checking it takes only a
  // comparison. Optional: it is for the time that the caller would spend waiting.
  void Anticipate(const Range& range);

  // DATA_LOSS if the header is unreadable, and FAILED_PRECONDITION if it is of another tensor.
  absl::Status CheckHeader(const std::string& header) const;

  // The digest, after the same check.
  absl::StatusOr<std::string> ReadDigest(const std::string& response, const Range& range) const;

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

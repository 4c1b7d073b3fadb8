#pragma once

#include <google/protobuf/io/zero_copy_stream.h>

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorwell/v1/tensor_service.pb.h"

namespace tensorwell::server {

// The methods that make tensors.
enum class RequestKind { kTensor, kBatch, kDigest, kStreamDigest };

// What a request's top-level fields show. Reading them is quick, whatever the request's size.
struct RequestOutline {
  RequestKind kind = RequestKind::kTensor;
  size_t bytes = 0;
  size_t tensors = 0;  // The items of a batch. Counting stops just past the limit.
  double heartbeat_seconds = 0;

  // The most that the parsed message can take besides its bytes.
  uint64_t overhead_bytes() const;
};

// If the request is malformed, the outline covers the fields before the fault.
RequestOutline OutlineRequest(RequestKind kind, google::protobuf::io::ZeroCopyInputStream& input,
                              size_t bytes);

// Parses a request, but first refuses one that would take far more memory than its bytes do.
// A request for one tensor comes back as a batch of one.
absl::StatusOr<v1::GenerateTensorsRequest> ParseRequest(const RequestOutline& outline,
                                                        std::string_view bytes);

}  // namespace tensorwell::server

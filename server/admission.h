#pragma once

#include <cstddef>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorwell/core/generator.h"
#include "tensorwell/server/scheduler/job.h"
#include "tensorwell/server/scheduler/limits.h"
#include "tensorwell/v1/tensor_service.pb.h"

// Holds a request to the server's limits, and makes its job. It needs no running server, and
// generates nothing.
namespace tensorwell::server {

struct PreparedRequest {
  Reader reader;
  v1::Header header;
  Job job;  // Complete but for `fill`.
};

// Each reads a serialised request. INVALID_ARGUMENT if it is wrong, UNIMPLEMENTED if it needs a
// later release, and RESOURCE_EXHAUSTED, naming the flag, if it can never fit within `limits`.
absl::StatusOr<PreparedRequest> PrepareGenerate(std::string_view bytes, const Limits& limits);
absl::StatusOr<PreparedRequest> PrepareDigest(std::string_view bytes, const Limits& limits);

// Where a request of this size should be read, and in how much memory. Complete but for `prepare`.
absl::StatusOr<Preparation> PlanPreparation(size_t request_bytes, const Limits& limits);

}  // namespace tensorwell::server

#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/numeric/int128.h"
#include "absl/status/statusor.h"
#include "tensorwell/core/generator.h"
#include "tensorwell/server/admission/request_parser.h"
#include "tensorwell/server/scheduler/fill_task.h"
#include "tensorwell/server/scheduler/limits.h"
#include "tensorwell/v1/tensor_service.pb.h"

// Holds a request to the server's limits, and makes its task. It needs no running server, and
// generates nothing. An error is INVALID_ARGUMENT if the request is wrong, UNIMPLEMENTED if it
// needs a later release, and RESOURCE_EXHAUSTED, naming the flag, if it can never fit within the
// limits.
namespace tensorwell::server {

// Where a request should be parsed, and in how much memory.
absl::StatusOr<Resources> PlanParsing(const RequestOutline& outline, const Limits& limits);

// The same, for compiling its tensors one at a time.
absl::StatusOr<Resources> PlanCompiling(const RequestOutline& outline,
                                        const v1::GenerateTensorsRequest& request,
                                        const Limits& limits);

struct PreparedTensor {
  Reader reader;
  v1::Header header;
  FillTask task;  // Complete but for `fill`.
};

// For any kind of request but a batch.
absl::StatusOr<PreparedTensor> PrepareTensor(RequestKind kind, v1::GenerateTensorsRequest request,
                                             const Limits& limits);

// The rules that a batch shares with it.
size_t ChunkBytes(const v1::GenerateTensorsRequest& request);
absl::Status CheckWork(absl::uint128 work, const Limits& limits);
absl::Status CheckMemory(uint64_t bytes, const Limits& limits);
absl::Status CheckHeaderSize(size_t bytes);

}  // namespace tensorwell::server

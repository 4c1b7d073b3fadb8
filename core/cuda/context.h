#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

// Makes a GPU the current one for the length of a call. No other GPU gets a context, and the thread
// is left as it was, even if it had none. Meanwhile the thread may use streams that are not being
// captured, whatever captures are under way.
namespace tensorwell::internal::gpu {

using UseOfGpu = absl::FunctionRef<absl::Status(int id)>;

// The GPU that holds `buffer`, which is not empty. Any GPU holds managed memory, so for that it is
// the current one, if the thread has one.
absl::Status OnGpuOfBuffer(std::span<const std::byte> buffer, UseOfGpu use);

// For a default stream, it is the current GPU.
absl::Status OnGpuOfStream(cudaStream_t stream, UseOfGpu use);

}  // namespace tensorwell::internal::gpu

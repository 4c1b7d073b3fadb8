#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

#include "absl/status/status.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::gpu {

inline absl::StatusCode CodeOf(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation:
      return absl::StatusCode::kResourceExhausted;
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorJitCompilerNotFound:
    case cudaErrorJitCompilationDisabled:
    case cudaErrorNotSupported:
      return absl::StatusCode::kUnimplemented;
    default:
      return absl::StatusCode::kUnavailable;
  }
}

// The result of a call on CUDA's runtime. `action` follows "CUDA cannot".
inline absl::Status Check(cudaError_t error, std::string_view action) {
  if (error == cudaSuccess) return absl::OkStatus();
  // It is reported here, and must not turn up again in the caller's own checks.
  static_cast<void>(cudaGetLastError());
  return {CodeOf(error), FormatText("CUDA cannot %s: %s (%s)", action, cudaGetErrorString(error),
                                    cudaGetErrorName(error))};
}

}  // namespace tensorwell::internal::gpu

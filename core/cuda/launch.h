#pragma once

#include <cuda_runtime_api.h>

#include "tensorwell/core/cuda/job.h"

namespace tensorwell::internal::gpu {

// On the current device.
cudaError_t LaunchKernel(const Job& job, cudaStream_t stream);
cudaError_t LaunchKernel(const PickBatch& batch, cudaStream_t stream);

// The current device's kProbeBytes, which are loaded with the kernels.
cudaError_t FindProbeMemory(std::byte** memory);

}  // namespace tensorwell::internal::gpu

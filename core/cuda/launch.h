#pragma once

#include <cuda_runtime_api.h>

#include "tensorwell/core/cuda/job.h"

namespace tensorwell::internal::gpu {

// On the current device.
cudaError_t LaunchKernel(const Job& job, cudaStream_t stream);

}  // namespace tensorwell::internal::gpu

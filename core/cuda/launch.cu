#include "tensorwell/core/cuda/kernel.h"
#include "tensorwell/core/cuda/launch.h"

namespace tensorwell::internal::gpu {
namespace {

// Without __grid_constant__, each thread would copy the window's axes in order to index them.
template <class Body>
__global__ void __launch_bounds__(Grid::kBlockThreads) Run(const __grid_constant__ Body body) {
  body.Run(blockIdx.x * Grid::kBlockThreads + threadIdx.x, gridDim.x * Grid::kBlockThreads);
}

}  // namespace

cudaError_t LaunchKernel(const Job& job, cudaStream_t stream) {
  cudaError_t error = cudaErrorInvalidDeviceFunction;
  WithKernel(job, [&]<class Body>(Body body) {
    void* arguments[] = {&body};
    error = cudaLaunchKernel(Run<Body>, Grid::BlocksFor(body.vector_count()), Grid::kBlockThreads,
                             arguments, 0, stream);
  });
  return error;
}

}  // namespace tensorwell::internal::gpu

#include "tensorwell/core/cuda/kernel.h"
#include "tensorwell/core/cuda/launch.h"

namespace tensorwell::internal::gpu {
namespace {

// Without it, each thread would copy the window's axes in order to index them.
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 700
#define TW_GRID_CONSTANT __grid_constant__
#else
#define TW_GRID_CONSTANT
#endif

template <class Body>
__global__ void __launch_bounds__(Grid::kBlockThreads)
    Run(const TW_GRID_CONSTANT Body body, const Grid grid) {
  body.Run(grid, uint64_t{blockIdx.x} * Grid::kBlockThreads + threadIdx.x);
}

__global__ void StorePicks(const TW_GRID_CONSTANT PickBatch batch) { batch.Run(threadIdx.x); }

__device__ Vector<kProbeBytes> probe_memory;

}  // namespace

cudaError_t LaunchKernel(const Job& job, cudaStream_t stream) {
  cudaError_t error = cudaErrorInvalidDeviceFunction;
  WithKernel(job, [&]<class Body>(Body body) {
    Grid grid = Grid::Covering(body.vector_count(), Grid::StepsFor(body.vector_count()));
    void* arguments[] = {&body, &grid};
    void (*const kernel)(Body, Grid) = Run<Body>;
    error = cudaLaunchKernel(reinterpret_cast<const void*>(kernel), grid.blocks,
                             Grid::kBlockThreads, arguments, 0, stream);
  });
  return error;
}

cudaError_t LaunchKernel(const PickBatch& batch, cudaStream_t stream) {
  void* arguments[] = {const_cast<PickBatch*>(&batch)};
  return cudaLaunchKernel(reinterpret_cast<const void*>(StorePicks), 1, batch.count, arguments, 0,
                          stream);
}

cudaError_t FindProbeMemory(std::byte** memory) {
  return cudaGetSymbolAddress(reinterpret_cast<void**>(memory),
                              static_cast<const void*>(&probe_memory));
}

}  // namespace tensorwell::internal::gpu

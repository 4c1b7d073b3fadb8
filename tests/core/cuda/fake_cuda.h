#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <set>
#include <span>
#include <vector>

// The calls that the library makes on CUDA's runtime and driver, for one thread and several GPUs,
// with the rules on contexts and captures that CUDA's reference manuals give. Work waits in its
// stream until something waits for that stream.
struct CUstream_st {
  int gpu = 0;
  bool is_capturing = false;
  std::vector<std::function<void()>> work;  // When capturing, the graph.
};

namespace tensorwell::test {

struct FakeCuda {
  struct Buffer {
    std::span<std::byte> bytes;
    int gpu;
    bool is_managed = false;
  };

  std::vector<Buffer> buffers;
  bool has_memory_pools = true;

  std::set<int> gpus_with_context;
  std::vector<int> context_stack;
  int retained_contexts = 0;

  bool is_capture_under_way = false;  // In the default, global mode.
  bool is_capture_invalid = false;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

  int allocations = 0;
  int frees = 0;
};

FakeCuda& Cuda();

// What a launch does.
cudaError_t AddWork(cudaStream_t stream, std::function<void()> work);

}  // namespace tensorwell::test

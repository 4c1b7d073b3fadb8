#include "tensorwell/tests/core/element/request.h"
#include "tensorwell/tests/support/gpu_memory.h"

namespace tensorwell::test {
namespace {

__global__ void Make(Request request, uint64_t first, uint64_t count, uint64_t* out) {
  const uint64_t i = uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) out[i] = ScalarOf(request, first + i);
}

}  // namespace

std::vector<uint64_t> MakeScalars(const Request& request, uint64_t first, uint64_t count) {
  constexpr unsigned kThreads = 128;
  const GpuMemory<uint64_t> out(count);
  Make<<<count / kThreads + 1, kThreads>>>(request, first, count, out.data());
  return out.Read();
}

}  // namespace tensorwell::test

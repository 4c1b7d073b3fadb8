// Ordinary arithmetic, which nvcc fuses. It also shows that the check of PTX can fail.

#include "tensorwell/tests/core/element/request.h"
#include "tensorwell/tests/support/gpu_memory.h"

namespace tensorwell::test {
namespace {

__global__ void Sum(float a, float b, float c, float* out) { *out = a * b + c; }

}  // namespace

PlainSum MultiplyAndAdd(float a, float b, float c) {
  const GpuMemory<float> out(1);
  Sum<<<1, 1>>>(a, b, c, out.data());
  return {out.Read()[0], true};
}

}  // namespace tensorwell::test

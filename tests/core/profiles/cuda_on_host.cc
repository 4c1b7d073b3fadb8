// Runs a grid-stride kernel like PyTorch's on the host, a thread at a time, with cuRAND's own
// device functions. successive.py compiles it, as the reference for torch-cuda where there is no
// GPU.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <string>

#define QUALIFIERS static inline
#include <cuda_runtime.h>
#include <curand_kernel.h>

namespace {

using State = curandStatePhilox4_32_10_t;

struct Grid {
  uint64_t seed;
  uint64_t offset;
  uint64_t count;
  uint64_t threads;

  // Returns the generator's next offset.
  template <class Draw>
  uint64_t Run(void* out, const Draw& draw) const {
    uint64_t calls = 0;
    for (uint64_t thread = 0; thread < threads; ++thread) {
      State state;
      curand_init(seed, thread, offset, &state);
      uint64_t call = 0;
      for (uint64_t i = thread; i < count; ++call) {
        for (const auto value : draw(&state)) {
          if (i < count) static_cast<std::remove_const_t<decltype(value)>*>(out)[i] = value;
          i += threads;
        }
      }
      calls = std::max(calls, call);
    }
    return offset + 4 * calls;
  }
};

}  // namespace

// `kind` is a distribution and a dtype. Floats are scaled and shifted with one rounding, as by
// nvcc.
extern "C" uint64_t Launch(const char* kind, uint64_t seed, uint64_t offset, uint64_t count,
                           uint64_t sms, uint64_t threads_per_sm, double scale, double shift,
                           void* out) {
  const uint64_t blocks = std::min((count + 255) / 256, sms * (threads_per_sm / 256));
  const Grid grid = {seed, offset, count, 256 * blocks};
  const auto singles = [&](float4 v) {
    std::array<float, 4> x = {v.x, v.y, v.z, v.w};
    for (float& value : x) value = std::fmaf(value, scale, shift);
    return x;
  };
  const auto doubles = [&](double2 v) {
    return std::array<double, 2>{std::fma(v.x, scale, shift), std::fma(v.y, scale, shift)};
  };
  const std::string name = kind;
  if (name == "uniform float32")
    return grid.Run(out, [&](State* s) { return singles(curand_uniform4(s)); });
  if (name == "normal float32")
    return grid.Run(out, [&](State* s) { return singles(curand_normal4(s)); });
  if (name == "uniform float64")
    return grid.Run(out, [&](State* s) { return doubles(curand_uniform2_double(s)); });
  if (name == "normal float64")
    return grid.Run(out, [&](State* s) { return doubles(curand_normal2_double(s)); });
  if (name == "bits uint32") {
    return grid.Run(out, [](State* s) {
      const uint4 w = curand4(s);
      return std::array<uint32_t, 4>{w.x, w.y, w.z, w.w};
    });
  }
  return grid.Run(out, [](State* s) {
    const uint4 w = curand4(s);
    return std::array<uint64_t, 2>{uint64_t{w.x} << 32 | w.y, uint64_t{w.z} << 32 | w.w};
  });
}

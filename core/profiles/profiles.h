#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "tensorwell/core/kernel/source.h"
#include "tensorwell/core/spec.h"

// Other frameworks' tensors, as they come out on an x86-64 CPU. docs/profiles.md defines each.
// "Floats" are float16, bfloat16, float32 and float64. These match bit for bit:
//
//   tensorflow and    TensorFlow 2.19.1    uniform: floats, int32, int64; bits: 32 and 64 bits
//     its -stateful
//   jax               JAX 0.10.2           uniform: floats, integers; bits: unsigned integers;
//                                          bernoulli: bool; permutation: integers
//   stablehlo         TFLite, XLA 2.19.1   bits: 32 and 64 bits
//   torch             PyTorch 2.13.0,      uniform: floats, integers, bool;
//                     AVX2 kernels         permutation: floats, signed integers, uint8
//   numpy             NumPy 2.5.4          uniform: float32, float64; bits: uint64
//   numpy-legacy      NumPy 2.5.4          uniform: float64
//   tflite            libstdc++ 12         uniform: floats, complex64, integers, bool
//   curand            cuRAND 10.4          uniform: float32; bits: uint32
//   megengine         its source           uniform: float16, bfloat16, float32;
//                                          permutation: int16, int32, float32
//
// These are close. The figure is the worst absolute error measured in 10^6 standard values:
//
//                                  float16   bfloat16   float32   float64
//   tensorflow normal              2.4e-4    4.9e-4     2.4e-7    8.9e-16
//   tensorflow truncated_normal    4.9e-4    0          2.4e-7    6.7e-16
//   jax normal                     0         0          4.8e-7    5.4e-12
//   torch normal                   9.8e-4    7.8e-3     4.8e-7    8.9e-16
//   tflite exponential                                  4.8e-7
//   megengine normal                                    not measured
//
// No TFLite or MegEngine binary stands behind `tflite` or `megengine`: the first was compared with
// libstdc++, called as TFLite calls it, and the second with vectors derived from its source. Exact
// or close, a profile's own bytes are the same on every CPU.
namespace tensorwell::internal {

// Compiles a spec that names a profile, and spells out its defaults (distribution, parameters,
// options, engine) in place. The caller has checked the version, dtype and shape, turned a name
// into a stream, and passed the profile and any distribution through CheckCall.
absl::StatusOr<Source> CompileProfile(Spec& spec, uint64_t scalar_count);

}  // namespace tensorwell::internal

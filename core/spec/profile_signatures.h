#pragma once

#include <optional>

#include "tensorwell/core/call.h"
#include "tensorwell/core/spec.h"

// What each profile is called, and what a spec may say beside it. core/profiles has the values.
namespace tensorwell::internal {

// Which of a spec's `offset` and `stream` move the tensor's start.
enum class Start { kFixed, kOffset, kStreamAndOffset };

enum class Seeds { kUnsigned, kSigned };

struct ProfileSignature {
  Signature signature;
  Engine engine;
  Start start = Start::kFixed;
  Seeds seeds = Seeds::kUnsigned;
  std::optional<Engine> other_engine = {};

  constexpr bool Has(Engine wanted) const { return wanted == engine || wanted == other_engine; }
};

// Null if no profile has that name.
const ProfileSignature* FindProfile(std::string_view name);

namespace signatures {

inline constexpr Parameter kSecondSeed[] = {{"seed2", Parameter::kExact, Parameter::kNamed, "0"}};
inline constexpr Parameter kJax[] = {
    {"key_path", Parameter::kList, Parameter::kNamed, "[]"},
    {"splits", Parameter::kList, Parameter::kNamed, "none"},
    {"partitionable", Parameter::kFlag, Parameter::kNamed, "true"},
    {"x64", Parameter::kFlag, Parameter::kNamed, "true"},
};
inline constexpr Parameter kTorchCuda[] = {
    {"sms", Parameter::kExact, Parameter::kNamed, "132"},
    {"threads_per_sm", Parameter::kExact, Parameter::kNamed, "2048"},
};
// `skip` and `spare` are what an earlier draw left over.
inline constexpr Parameter kSpareNormal[] = {
    {"spare", Parameter::kReal, Parameter::kNamed, "none"}};
inline constexpr Parameter kSpareHalf[] = {{"spare", Parameter::kExact, Parameter::kNamed, "none"}};
inline constexpr Parameter kNumPy[] = {
    kSecondSeed[0], {"skip", Parameter::kExact, Parameter::kNamed, "0"}, kSpareHalf[0]};
inline constexpr Parameter kStableHlo[] = {
    {"layout", Parameter::kWord, Parameter::kNamed, "tflite"},
    {"state_words", Parameter::kExact, Parameter::kNamed, "3 (2 for threefry2x32)"},
};

// In the order of the docs.
inline constexpr ProfileSignature kProfiles[] = {
    {{"tensorflow", kSecondSeed, "TensorFlow 2.19.1, stateless; exact, but normals are close"},
     Engine::kPhilox4x32,
     Start::kFixed,
     Seeds::kSigned},
    {{"tensorflow-stateful", kSecondSeed,
      "TensorFlow 2.19.1, stateful; exact, but normals are close"},
     Engine::kPhilox4x32,
     Start::kStreamAndOffset,
     Seeds::kSigned},
    {{"jax", kJax, "JAX 0.10.2; exact, but normals are close"},
     Engine::kThreefry2x32,
     Start::kFixed,
     Seeds::kSigned},
    {{"stablehlo", kStableHlo, "StableHLO's rng_bit_generator in TFLite or XLA 2.19.1; exact"},
     Engine::kPhilox4x32,
     Start::kStreamAndOffset,
     Seeds::kUnsigned,
     Engine::kThreefry2x32},
    {{"torch", kSpareNormal,
      "PyTorch 2.13.0 on a CPU; exact, but normals and exponentials are close"},
     Engine::kMt19937,
     Start::kOffset,
     Seeds::kSigned},
    {{"torch-cuda", kTorchCuda,
      "PyTorch 2.13.0 on an NVIDIA GPU, going by its source; exact, but normals are close. Large "
      "tensors depend on the GPU's size, and the default is an H100 SXM's"},
     Engine::kPhilox4x32,
     Start::kOffset,
     Seeds::kSigned},
    {{"numpy-default", kSpareHalf,
      "NumPy 2.5.4's default_rng(seed); exact, but a rare normal or exponential is close"},
     Engine::kPcg64,
     Start::kOffset},
    {{"numpy-legacy", kSpareNormal,
      "NumPy 2.5.4 after np.random.seed; exact, but a rare normal or exponential is close"},
     Engine::kMt19937,
     Start::kOffset},
    {{"numpy", kNumPy,
      "NumPy 2.5.4's Generator(Philox(key, counter)). This is not default_rng: that is "
      "numpy-default"},
     Engine::kPhilox4x64,
     Start::kStreamAndOffset},
    {{"tflite", {}, "TFLite's test inputs, going by libstdc++ 12; exact, but exponential is close"},
     Engine::kMt19937,
     Start::kOffset},
    {{"curand", {}, "cuRAND 10.4's Philox host generator; exact"},
     Engine::kPhilox4x32,
     Start::kOffset},
    {{"megengine", {}, "MegEngine, going by its source; exact, but normals are close"},
     Engine::kXoroshiro128Plus},
};

}  // namespace signatures
}  // namespace tensorwell::internal

#pragma once

#include <optional>

#include "tensorwell/core/call.h"
#include "tensorwell/core/spec.h"

// What each profile is called, and what a spec may say beside it. core/profiles has the values.
namespace tensorwell::internal {

// Which of a spec's `offset` and `stream` move the tensor's start.
enum class Start { kFixed, kOffset, kStreamAndOffset };

struct ProfileSignature {
  Signature signature;
  Engine engine;
  Start start = Start::kFixed;
  std::optional<Engine> other_engine = {};

  constexpr bool Has(Engine wanted) const { return wanted == engine || wanted == other_engine; }
};

// Null if no profile has that name.
const ProfileSignature* FindProfile(std::string_view name);

namespace signatures {

inline constexpr Parameter kSecondSeed[] = {{"seed2", Parameter::kExact, Parameter::kNamed, "0"}};
inline constexpr Parameter kJax[] = {{"key_path", Parameter::kTensor, Parameter::kNamed, "[]"}};
inline constexpr Parameter kStableHlo[] = {
    {"layout", Parameter::kWord, Parameter::kNamed, "tflite"},
    {"state_words", Parameter::kExact, Parameter::kNamed, "3 (2 for threefry2x32)"},
};

// In the order of the docs.
inline constexpr ProfileSignature kProfiles[] = {
    {{"tensorflow", kSecondSeed, "TensorFlow 2.19.1, stateless; exact, but normals are close"},
     Engine::kPhilox4x32},
    {{"tensorflow-stateful", kSecondSeed,
      "TensorFlow 2.19.1, stateful; exact, but normals are close"},
     Engine::kPhilox4x32,
     Start::kStreamAndOffset},
    {{"jax", kJax, "JAX 0.10.2; exact, but normals are close"}, Engine::kThreefry2x32},
    {{"stablehlo", kStableHlo, "StableHLO's rng_bit_generator in TFLite or XLA 2.19.1; exact"},
     Engine::kPhilox4x32,
     Start::kStreamAndOffset,
     Engine::kThreefry2x32},
    {{"torch", {}, "PyTorch 2.13.0 on a CPU; exact, but normals are close"}, Engine::kMt19937},
    {{"numpy", kSecondSeed, "NumPy 2.5.4's Generator(Philox(key, counter)); exact"},
     Engine::kPhilox4x64,
     Start::kStreamAndOffset},
    {{"numpy-legacy", {}, "NumPy 2.5.4 after np.random.seed; exact"}, Engine::kMt19937},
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

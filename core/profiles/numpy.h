#pragma once

#include <bit>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "tensorwell/core/profiles/definition.h"
#include "tensorwell/core/profiles/values.h"
#include "tensorwell/core/profiles/word_stream.h"

// What the files of the three NumPy profiles share. `numpy` and `numpy-default` are Generator, over
// two engines, and `numpy-legacy` is RandomState.
namespace tensorwell::internal::profiles::numpy {

inline bool IsLegacy(const ProfileContext& context) {
  return context.spec.engine == Engine::kMt19937;
}

// From the spec's offset and options. `use` means nothing to the legacy generator.
absl::StatusOr<std::shared_ptr<const WordStream>> OpenWords(ProfileContext& context, OutputUse use);

// Uniforms on [0, 1).
inline float Unit(uint32_t word) { return LowFraction<float>(word >> 8, 24); }
inline double Unit(uint64_t output) {
  // The top 52 bits and then the 53rd, in a form that compilers vectorise for any x86-64.
  const double most = std::bit_cast<double>(output >> 12 | std::bit_cast<uint64_t>(1.0)) - 1;
  return most + std::bit_cast<double>(-(output >> 11 & 1) & std::bit_cast<uint64_t>(0x1p-53));
}
inline double LegacyUnit(uint32_t first, uint32_t second) {
  return LowFraction<double>(uint64_t{first >> 5} << 26 | second >> 6, 53);
}

absl::StatusOr<Source> Integers(ProfileContext& context);
absl::StatusOr<Source> Permutation(ProfileContext& context);

// The ziggurat, and the legacy generator's polar method.
absl::StatusOr<Source> SingleNormals(ProfileContext& context);
absl::StatusOr<Source> DoubleNormals(ProfileContext& context);
absl::StatusOr<Source> LegacyNormals(ProfileContext& context);

}  // namespace tensorwell::internal::profiles::numpy

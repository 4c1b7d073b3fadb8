#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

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

// A draw in which each scalar comes from one float64 uniform, so that a jump reaches any of them.
struct UnitRule {
  uint64_t work_per_scalar = 0;  // Beyond that of the uniform.
  uint64_t table_bytes = 0;      // That `convert` holds.
  // `count` is a multiple of 16, and at most kTileScalars. It may change `u`.
  std::function<void(double* u, size_t count, std::byte* out)> convert = {};
};
absl::StatusOr<Source> FromUnits(ProfileContext& context, const UnitRule& rule);

// Turns indices into elements: each is added to an offset, or else names a literal.
struct IndexWriter {
  size_t bytes = 0;
  uint64_t offset = 0;
  std::shared_ptr<const std::vector<uint64_t>> literals = {};

  uint64_t table_bytes() const { return literals ? literals->size() * sizeof(uint64_t) : 0; }

  // As WriteIntegers. A cancelled draw may leave any index.
  template <class Index>
  void operator()(const Index* indices, size_t count, std::byte* out) const {
    if (!literals) return WriteIntegers(indices, count, offset, bytes, out);
    alignas(64) uint64_t x[kTileScalars];
    for (size_t i = 0; i < RoundUp(count, 16); ++i) {
      x[i] = (*literals)[std::min<uint64_t>(indices[i], literals->size() - 1)];
    }
    WriteIntegers(x, count, 0, bytes, out);
  }
};

// Indices below `span`, where 0 stands for 2^64, as NumPy draws them in a dtype of 32 bits or more.
absl::StatusOr<Source> EvenIndices(ProfileContext& context, uint64_t span,
                                   const IndexWriter& write);

absl::StatusOr<Source> Integers(ProfileContext& context);
absl::StatusOr<Source> Permutation(ProfileContext& context);

// NumPy's `choice`, of indices and of values.
absl::StatusOr<Source> Categorical(ProfileContext& context);
absl::StatusOr<Source> Choice(ProfileContext& context);

// The ziggurat, and the legacy generator's polar method.
absl::StatusOr<Source> SingleNormals(ProfileContext& context);
absl::StatusOr<Source> DoubleNormals(ProfileContext& context);
absl::StatusOr<Source> LegacyNormals(ProfileContext& context);

// Another ziggurat, and the legacy generator's logarithm.
absl::StatusOr<Source> SingleExponentials(ProfileContext& context);
absl::StatusOr<Source> DoubleExponentials(ProfileContext& context);
absl::StatusOr<Source> LegacyExponentials(ProfileContext& context);

}  // namespace tensorwell::internal::profiles::numpy

#include "tensorwell/core/engines/sequential_bits.h"

#include <algorithm>
#include <cstring>

#include "tensorwell/core/engines/mt19937.h"
#include "tensorwell/core/engines/sources.h"
#include "tensorwell/core/engines/splitmix.h"
#include "tensorwell/core/engines/xoroshiro.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

Source SplitMixBits(const Spec& spec, uint64_t scalar_count) {
  const size_t group_scalars = sizeof(uint64_t) / spec.dtype.size();
  const auto sample = [seed = spec.seed, offset = spec.counter_offset](Tile tile, std::byte* out) {
    for (size_t i = 0; i < tile.count; ++i) {
      const uint64_t word = SplitMix64(seed, offset + tile.group(i));
      std::memcpy(out + i * sizeof(word), &word, sizeof(word));
    }
  };
  return MakeSource(TileRule{.group_scalars = group_scalars,
                             .work_per_scalar = spec.dtype.size(),
                             .next_counter = absl::uint128(spec.counter_offset) +
                                             DivideRoundingUp(scalar_count, group_scalars),
                             .sample = sample});
}

template <class Sequential>
Source JumpingBits(const Spec& spec, uint64_t scalar_count) {
  using Word = typename Sequential::Word;
  const size_t bytes = spec.dtype.size();
  return MakeSource(
      GroupRule<Sequential>{.seed = spec.seed,
                            .position = spec.counter_offset,
                            .scalar_count = scalar_count,
                            .scalar_bytes = bytes,
                            .group_scalars = std::max<size_t>(1, sizeof(Word) / bytes),
                            .group_words = std::max<size_t>(1, bytes / sizeof(Word)),
                            .work_per_scalar = DivideRoundingUp(bytes, 2),
                            .convert = [bytes](const Word* words, size_t count, std::byte* out) {
                              std::memcpy(out, words, count * bytes);
                            }});
}

}  // namespace

absl::StatusOr<Source> CompileSequentialBits(const Spec& spec, uint64_t scalar_count) {
  if (spec.engine == Engine::kSplitMix64) return SplitMixBits(spec, scalar_count);
  if (spec.engine == Engine::kXoroshiro128Plus) {
    return JumpingBits<Xoroshiro128Plus>(spec, scalar_count);
  }
  TW_RETURN_IF_ERROR(CheckMt19937Seed(spec.seed));
  return JumpingBits<Mt19937>(spec, scalar_count);
}

}  // namespace tensorwell::internal

// cuRAND's CURAND_RNG_PSEUDO_PHILOX4_32_10 generator, in its default ordering.

#include <cstring>

#include "tensorwell/core/engines/philox.h"
#include "tensorwell/core/engines/sources.h"
#include "tensorwell/core/profiles/definition.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles {
namespace {

// Consecutive blocks of the output come from 2^16 streams in turn.
constexpr int kStreamBits = 16;

// The output's blocks `first + tile.group(i)`.
void Blocks(uint64_t key, uint64_t first, const Tile& tile, uint32_t* out) {
  alignas(64) uint64_t low[kTileGroups];
  alignas(64) uint64_t high[kTileGroups];
  for (size_t i = 0; i < tile.padded_count(); ++i) {
    const uint64_t block = first + tile.group(i);
    low[i] = block >> kStreamBits;
    high[i] = block % (1 << kStreamBits);
  }
  PhiloxBlocksAt(key, low, high, tile.count, out);
}

Source FromWords(const ProfileContext& context, Convert<uint32_t> convert) {
  const uint64_t key = context.spec.seed;
  const uint64_t first = context.spec.counter_offset / 4;
  const size_t skipped = context.spec.counter_offset % 4;
  auto sample = [=, convert = std::move(convert)](const Tile& tile, std::byte* out) {
    alignas(64) uint32_t words[kTileScalars];
    Blocks(key, first, tile, words);
    if (skipped != 0) {
      // The offset counts words, so each group ends in the next block.
      alignas(64) uint32_t next[kTileScalars];
      Blocks(key, first + 1, tile, next);
      for (size_t i = skipped; i < 4 * tile.count + skipped; ++i) {
        words[i - skipped] = i % 4 >= skipped ? words[i] : next[i - 4];
      }
    }
    convert(words, 4 * tile.padded_count(), out);
  };
  return MakeSource(TileRule{.work_per_scalar = skipped == 0 ? 4U : 8U,
                             .next_counter = context.counter() + context.count,
                             .sample = std::move(sample)});
}

absl::StatusOr<Source> Bits(ProfileContext& context) {
  return FromWords(context, [](const uint32_t* words, size_t count, std::byte* out) {
    std::memcpy(out, words, count * sizeof(uint32_t));
  });
}

absl::StatusOr<Source> Uniform(ProfileContext& context) {
  TW_RETURN_IF_ERROR(context.Require("low", 0));
  TW_RETURN_IF_ERROR(context.Require("high", 1));
  return FromWords(context, [](const uint32_t* words, size_t count, std::byte* out) {
    for (size_t i = 0; i < count; ++i) {
      const float value = static_cast<float>(words[i]) * 0x1p-32F + 0x1p-33F;
      std::memcpy(out + i * sizeof(value), &value, sizeof(value));
    }
  });
}

constexpr Case kCases[] = {
    {"uniform", kSingle, Uniform},
    {"bits", SetOf({DType::kUint32}), Bits},
};

}  // namespace

constinit const Cases kCuRand = kCases;

}  // namespace tensorwell::internal::profiles

// NumPy's Generator over Philox, and its legacy global generator.

#include <cstring>

#include "tensorwell/core/engines/mt19937.h"
#include "tensorwell/core/engines/philox64.h"
#include "tensorwell/core/engines/sources.h"
#include "tensorwell/core/profiles/definition.h"
#include "tensorwell/core/profiles/values.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles {
namespace {

constexpr size_t kBlockWords = 4;

// A group is one block. `convert` is given the count of words.
absl::StatusOr<Source> FromBlocks(ProfileContext& context, Convert<uint64_t> convert) {
  TW_ASSIGN_OR_RETURN(const uint64_t seed2, context.SecondSeed());
  const std::array key = {context.spec.seed, seed2};
  const absl::uint128 start = context.counter();
  const size_t scalars = kBlockWords * sizeof(uint64_t) / context.dtype.size();
  auto sample = [=, convert = std::move(convert)](const Tile& tile, std::byte* out) {
    alignas(64) uint64_t words[kBlockWords * kTileGroups];
    for (size_t i = 0; i < tile.count; ++i) {
      // The counter steps before each block, and carries into its third word.
      const absl::uint128 counter = start + tile.group(i) + 1;
      const auto block =
          Philox64Block(key, {absl::Uint128Low64(counter), absl::Uint128High64(counter),
                              counter < start ? 1U : 0U, 0});
      std::ranges::copy(block, words + kBlockWords * i);
    }
    convert(words, kBlockWords * tile.count, out);
  };
  return MakeSource(TileRule{.group_scalars = scalars,
                             .work_per_scalar = 3 * context.dtype.size() / 2,
                             .next_counter = start + DivideRoundingUp(context.count, scalars),
                             .sample = std::move(sample)});
}

absl::StatusOr<Source> Bits(ProfileContext& context) {
  return FromBlocks(context, [](const uint64_t* words, size_t count, std::byte* out) {
    std::memcpy(out, words, count * sizeof(uint64_t));
  });
}

void WriteScaled(uint64_t fraction, Affine range, std::byte* out) {
  const double value = range.shift + range.scale * LowFraction<double>(fraction, 53);
  std::memcpy(out, &value, sizeof(value));
}

absl::StatusOr<Source> Doubles(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const Affine range, ReadFloatRange(context, DType::kFloat64));
  return FromBlocks(context, [range](const uint64_t* words, size_t count, std::byte* out) {
    for (size_t i = 0; i < count; ++i) WriteScaled(words[i] >> 11, range, out + i * sizeof(double));
  });
}

absl::StatusOr<Source> Singles(ProfileContext& context) {
  TW_RETURN_IF_ERROR(context.Require("low", 0));
  TW_RETURN_IF_ERROR(context.Require("high", 1));
  return FromBlocks(context, [](const uint64_t* words, size_t count, std::byte* out) {
    for (size_t i = 0; i < count; ++i) {
      const float pair[] = {LowFraction<float>(Low32(words[i]) >> 8, 24),
                            LowFraction<float>(High32(words[i]) >> 8, 24)};
      std::memcpy(out + i * sizeof(pair), pair, sizeof(pair));
    }
  });
}

absl::StatusOr<Source> LegacyDoubles(ProfileContext& context) {
  TW_RETURN_IF_ERROR(CheckMt19937Seed(context.spec.seed));
  TW_ASSIGN_OR_RETURN(const Affine range, ReadFloatRange(context, DType::kFloat64));
  const auto convert = [range](const uint32_t* words, size_t count, std::byte* out) {
    for (size_t i = 0; i < count; ++i) {
      const uint64_t fraction = uint64_t{words[2 * i] >> 5} << 26 | words[2 * i + 1] >> 6;
      WriteScaled(fraction, range, out + i * sizeof(double));
    }
  };
  return MakeSource(GroupRule<Mt19937>{.seed = context.spec.seed,
                                       .scalar_count = context.count,
                                       .scalar_bytes = sizeof(double),
                                       .group_words = 2,
                                       .work_per_scalar = 6,
                                       .convert = convert});
}

constexpr Case kCases[] = {
    {"uniform", kSingle, Singles},
    {"uniform", kDouble, Doubles},
    {"bits", SetOf({DType::kUint64}), Bits},
};

constexpr Case kLegacyCases[] = {{"uniform", kDouble, LegacyDoubles}};

}  // namespace

constinit const Cases kNumPy = kCases;
constinit const Cases kNumPyLegacy = kLegacyCases;

}  // namespace tensorwell::internal::profiles

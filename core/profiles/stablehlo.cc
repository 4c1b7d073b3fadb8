// StableHLO's rng_bit_generator, as TFLite and XLA each lay it out.

#include <algorithm>
#include <cstring>
#include <string>

#include "tensorwell/core/engines/philox.h"
#include "tensorwell/core/engines/sources.h"
#include "tensorwell/core/engines/threefry.h"
#include "tensorwell/core/profiles/definition.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles {
namespace {

constexpr size_t kPhiloxBlockBytes = 16;
constexpr size_t kThreefryBlockBytes = 8;

absl::StatusOr<Source> PhiloxBits(ProfileContext& context, bool xla) {
  Spec& spec = context.spec;
  TW_ASSIGN_OR_RETURN(const absl::int128 words, context.options.Integer("state_words", 2, 3, 3));
  if (words == 2) {
    if (spec.stream != 0 && spec.stream != spec.seed) {
      return Invalid(
          "stream is %d, but with state_words=2 it is the seed, %d; leave it out, or use "
          "state_words=3",
          spec.stream, spec.seed);
    }
    spec.stream = spec.seed;
  }
  const uint64_t key = spec.seed;
  const absl::uint128 start = context.counter();
  const size_t scalars = kPhiloxBlockBytes / context.dtype.size();
  const absl::uint128 end = start + DivideRoundingUp(context.count, scalars);
  const bool wraps = !xla && absl::Uint128High64(end) != spec.stream;

  const auto sample = [=](const Tile& tile, std::byte* out) {
    auto* const blocks = reinterpret_cast<uint32_t*>(out);
    if (!wraps) return PhiloxBlocks(key, start, tile, blocks);
    alignas(64) uint64_t low[kTileGroups];
    alignas(64) uint64_t high[kTileGroups];
    for (size_t i = 0; i < tile.padded_count(); ++i) {
      low[i] = absl::Uint128Low64(start) + tile.group(i);
      high[i] = absl::Uint128High64(start);
    }
    PhiloxBlocksAt(key, low, high, tile.count, blocks);
  };
  const bool keeps_carry = xla && words == 3;
  return MakeSource(TileRule{
      .group_scalars = scalars,
      .work_per_scalar = 4 / scalars,
      .next_counter = keeps_carry ? end : absl::MakeUint128(spec.stream, absl::Uint128Low64(end)),
      .sample = sample});
}

// Block words in order. A group is one block.
Source FlatThreefry(const ProfileContext& context) {
  const uint64_t key = context.spec.seed;
  const uint64_t start = context.spec.counter_offset;
  const size_t scalars = kThreefryBlockBytes / context.dtype.size();
  const auto sample = [=](const Tile& tile, std::byte* out) {
    alignas(64) uint32_t words[2 * kTileGroups];
    if (tile.groups == nullptr) {
      ThreefryBlocks(key, start + tile.first, tile.count, words);
    } else {
      alignas(64) uint64_t counters[kTileGroups] = {};
      for (size_t i = 0; i < tile.count; ++i) counters[i] = start + tile.groups[i];
      ThreefryBlocksAt(key, counters, tile.count, words);
    }
    std::memcpy(out, words, tile.count * kThreefryBlockBytes);
  };
  return MakeSource(TileRule{.group_scalars = scalars,
                             .work_per_scalar = 4 / scalars,
                             .next_counter = start + DivideRoundingUp(context.count, scalars),
                             .sample = sample});
}

// XLA gives a block's two words to neighbours along one axis. Seen as [outer, size, inner] around
// that axis, element (o, x, i) is word x % 2 of block (o, x / 2, i) in [outer, halved, inner].
Source PairedThreefry(const ProfileContext& context) {
  const Shape& shape = context.spec.shape;
  auto axis = std::ranges::find_if(shape, [](int64_t length) { return length % 2 == 0; });
  if (axis == shape.end()) axis = std::ranges::max_element(shape);
  const auto size = static_cast<uint64_t>(*axis);
  const uint64_t halved = DivideRoundingUp(size, 2);
  uint64_t inner = 1;
  while (++axis != shape.end()) inner *= static_cast<uint64_t>(*axis);

  const uint64_t key = context.spec.seed;
  const uint64_t start = context.spec.counter_offset;
  const auto sample = [=](const Tile& tile, std::byte* out) {
    const size_t count = tile.padded_count() * kGroupScalars;
    alignas(64) uint64_t counters[kTileScalars];
    uint8_t word_of[kTileScalars];
    uint64_t o = 0;
    uint64_t x = 0;
    uint64_t i = 0;
    for (size_t k = 0; k < count; ++k) {
      if (k == 0 || (tile.groups != nullptr && k % kGroupScalars == 0)) {
        const uint64_t element = tile.group(k / kGroupScalars) * kGroupScalars;
        i = element % inner;
        x = element / inner % size;
        o = element / inner / size;
      }
      counters[k] = start + (o * halved + x / 2) * inner + i;
      word_of[k] = x % 2;
      if (++i < inner) continue;
      i = 0;
      if (++x < size) continue;
      x = 0;
      ++o;
    }
    alignas(64) uint32_t words[2 * kTileScalars];
    ThreefryBlocksAt(key, counters, count, words);
    for (size_t k = 0; k < count; ++k) std::memcpy(out + 4 * k, &words[2 * k + word_of[k]], 4);
  };
  return MakeSource(TileRule{.work_per_scalar = 12,
                             .next_counter = start + context.count / size * halved,
                             .sample = sample});
}

absl::StatusOr<Source> Bits(ProfileContext& context) {
  const std::string layout = context.options.Word("layout", "tflite");
  if (layout != "tflite" && layout != "xla") {
    return Invalid("stablehlo: layout is %s; use tflite or xla", Quote(layout));
  }
  const bool xla = layout == "xla";
  if (context.spec.engine == Engine::kPhilox4x32) return PhiloxBits(context, xla);

  TW_ASSIGN_OR_RETURN(const Number words, context.options.Exact("state_words", 2));
  if (words != Number(2)) {
    return context.options.Refuse("state_words", words, "a threefry2x32 state has 2");
  }
  if (context.spec.stream != 0) {
    return Invalid(
        "stream is %d, but engine threefry2x32 has no streams; leave out stream and name, or use "
        "philox4x32",
        context.spec.stream);
  }
  const bool paired = xla && context.dtype.size() == 4 && context.spec.shape.size() > 1;
  return paired && context.count > 0 ? PairedThreefry(context) : FlatThreefry(context);
}

constexpr Case kCases[] = {{"bits", kWideIntegers, Bits}};

}  // namespace

constinit const Cases kStableHlo = kCases;

}  // namespace tensorwell::internal::profiles

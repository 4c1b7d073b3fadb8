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

absl::StatusOr<Source> PhiloxBits(Request& request, bool xla) {
  Spec& spec = request.spec;
  TW_ASSIGN_OR_RETURN(const absl::int128 words, request.options.Integer("state_words", 2, 3, 3));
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
  const absl::uint128 start = request.counter();
  const size_t scalars = kPhiloxBlockBytes / request.dtype.size();
  const absl::uint128 end = start + DivideRoundingUp(request.count, scalars);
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
  return MakeSource(TileRecipe{
      .group_scalars = scalars,
      .work_per_scalar = 4 / scalars,
      .next_counter = keeps_carry ? end : absl::MakeUint128(spec.stream, absl::Uint128Low64(end)),
      .sample = sample});
}

// Block words in order. A group is one block.
Source FlatThreefry(const Request& request) {
  const uint64_t key = request.spec.seed;
  const uint64_t start = request.spec.counter_offset;
  const size_t scalars = kThreefryBlockBytes / request.dtype.size();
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
  return MakeSource(TileRecipe{.group_scalars = scalars,
                               .work_per_scalar = 4 / scalars,
                               .next_counter = start + DivideRoundingUp(request.count, scalars),
                               .sample = sample});
}

// XLA gives a block's two words to neighbours along one axis. Seen as [outer, size, inner] around
// that axis, element (o, x, i) is word x % 2 of block (o, x / 2, i) in [outer, halved, inner].
Source PairedThreefry(const Request& request) {
  const Shape& shape = request.spec.shape;
  auto axis = std::ranges::find_if(shape, [](int64_t length) { return length % 2 == 0; });
  if (axis == shape.end()) axis = std::ranges::max_element(shape);
  const auto size = static_cast<uint64_t>(*axis);
  const uint64_t halved = DivideRoundingUp(size, 2);
  uint64_t inner = 1;
  while (++axis != shape.end()) inner *= static_cast<uint64_t>(*axis);

  const uint64_t key = request.spec.seed;
  const uint64_t start = request.spec.counter_offset;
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
  return MakeSource(TileRecipe{.work_per_scalar = 12,
                               .next_counter = start + request.count / size * halved,
                               .sample = sample});
}

absl::StatusOr<Source> Bits(Request& request) {
  const std::string layout = request.options.Word("layout", "tflite");
  if (layout != "tflite" && layout != "xla") {
    return Invalid("stablehlo: layout is %s; use tflite or xla", Quote(layout));
  }
  const bool xla = layout == "xla";
  if (request.spec.engine == Engine::kPhilox4x32) return PhiloxBits(request, xla);

  TW_ASSIGN_OR_RETURN(const Number words, request.options.Exact("state_words", 2));
  if (words != Number(2)) {
    return request.options.Refuse("state_words", words, "a threefry2x32 state has 2");
  }
  if (request.spec.stream != 0) {
    return Invalid(
        "stream is %d, but engine threefry2x32 has no streams; leave out stream and name, or use "
        "philox4x32",
        request.spec.stream);
  }
  const bool paired = xla && request.dtype.size() == 4 && request.spec.shape.size() > 1;
  return paired && request.count > 0 ? PairedThreefry(request) : FlatThreefry(request);
}

constexpr Recipe kRecipes[] = {{"bits", kWideIntegers, Bits}};

constexpr Parameter kOptions[] = {
    {"layout", Parameter::kWord, Parameter::kNamed, "tflite"},
    {"state_words", Parameter::kExact, Parameter::kNamed, "3 (2 for threefry2x32)"},
};

}  // namespace

constinit const Definition kStableHlo = {
    .signature = {"stablehlo", kOptions,
                  "StableHLO's rng_bit_generator in TFLite or XLA 2.19.1; exact"},
    .engine = Engine::kPhilox4x32,
    .other_engine = Engine::kThreefry2x32,
    .start = Start::kStreamAndOffset,
    .recipes = kRecipes};

}  // namespace tensorwell::internal::profiles

// jax.random with partitionable Threefry keys, which gives every element a block of its own.

#include <array>
#include <bit>
#include <cmath>
#include <memory>
#include <numeric>
#include <vector>

#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/engines/philox.h"
#include "tensorwell/core/engines/sources.h"
#include "tensorwell/core/engines/threefry.h"
#include "tensorwell/core/kernel/output.h"
#include "tensorwell/core/profiles/definition.h"
#include "tensorwell/core/profiles/values.h"
#include "tensorwell/core/profiles/whole_shuffle.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles {
namespace {

// JAX puts the high word of a seed or an index first, and the engine the low one.
constexpr uint64_t HighWordFirst(uint64_t x) { return std::rotl(x, 32); }

// split(key)[index], and also fold_in(key, index).
uint64_t Child(uint64_t key, uint32_t index) {
  const auto block = ThreefryBlock(key, HighWordFirst(index));
  return Join32(block[1], block[0]);
}

absl::StatusOr<uint64_t> ReadKey(ProfileContext& context) {
  uint64_t key = HighWordFirst(context.spec.seed);
  const Value* value = context.spec.profile->Find("key_path");
  if (value == nullptr) return key;
  const auto path = std::get<ParameterTensor>(*value);
  if (path.shape().size() != 1) {
    return Invalid("jax: key_path has shape %s, but must be a flat list such as [3,0]",
                   FormatShape(path.shape()));
  }
  for (size_t i = 0; i < path.values().size(); ++i) {
    const double index = path.values()[i];
    if (!(index >= 0 && index <= UINT32_MAX) || index != static_cast<uint32_t>(index)) {
      return context.options.Refuse(absl::StrFormat("key_path[%d]", i), index,
                                    "it must be a whole number from 0 to 4294967295");
    }
    key = Child(key, static_cast<uint32_t>(index));
  }
  if (path.values().empty()) context.options.Remove("key_path");
  return key;
}

size_t ScalarsOf(const Tile& tile) { return tile.padded_count() * kGroupScalars; }

// The bits of each of the tile's elements.
template <class Unsigned>
void DrawBits(uint64_t key, const Tile& tile, Unsigned* bits) {
  alignas(64) uint64_t counters[kTileScalars];
  alignas(64) uint32_t words[2 * kTileScalars];
  const size_t count = ScalarsOf(tile);
  for (size_t i = 0; i < count; i += kGroupScalars) {
    const uint64_t first = HighWordFirst(tile.group(i / kGroupScalars) * kGroupScalars);
    for (size_t j = 0; j < kGroupScalars; ++j) counters[i + j] = first + HighWordFirst(j);
  }
  ThreefryBlocksAt(key, counters, count, words);
  for (size_t i = 0; i < count; ++i) {
    if constexpr (sizeof(Unsigned) == 8) {
      bits[i] = Join32(words[2 * i], words[2 * i + 1]);
    } else {
      bits[i] = words[2 * i] ^ words[2 * i + 1];
    }
  }
}

// Uniforms on [0, 1), from the top of as many bits as the dtype draws.
template <class W>
void DrawUnits(uint64_t key, const Tile& tile, DType dtype, W* u) {
  alignas(64) std::conditional_t<sizeof(W) == 8, uint64_t, uint32_t> bits[kTileScalars];
  DrawBits(key, tile, bits);
  const int fraction = FormatOf(dtype).fraction_bits;
  const int width = dtype == DType::kBfloat16 ? 8 : 8 * static_cast<int>(dtype.size());
  const size_t count = ScalarsOf(tile);
  for (size_t i = 0; i < count; ++i) u[i] = LowFraction<W>(bits[i] >> (width - fraction), fraction);
}

// JAX then takes the maximum with the lower bound, which no rounding here can fall below.
template <class W>
void DrawUniforms(uint64_t key, const Tile& tile, Affine range, DType dtype, W* x) {
  DrawUnits(key, tile, dtype, x);
  if (dtype.size() == 2) return Scale(x, ScalarsOf(tile), range, dtype);
  ScaleFused(x, ScalarsOf(tile), range);
}

Source FromTiles(const ProfileContext& context, uint64_t work, decltype(TileRule::sample) sample) {
  return MakeSource(TileRule{
      .work_per_scalar = work, .next_counter = context.count, .sample = std::move(sample)});
}

template <class Unsigned>
absl::StatusOr<Source> Bits(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const uint64_t key, ReadKey(context));
  return FromTiles(context, 4,
                   [key, bytes = context.dtype.size()](const Tile& tile, std::byte* out) {
                     alignas(64) Unsigned bits[kTileScalars];
                     DrawBits(key, tile, bits);
                     WriteIntegers(bits, ScalarsOf(tile), 0, bytes, out);
                   });
}

template <class W>
absl::StatusOr<Source> Uniform(ProfileContext& context) {
  const DType dtype = context.dtype;
  TW_ASSIGN_OR_RETURN(const uint64_t key, ReadKey(context));
  TW_ASSIGN_OR_RETURN(const Affine range, ReadFloatRange(context, dtype));
  return FromTiles(context, 6, [=](const Tile& tile, std::byte* out) {
    alignas(64) W x[kTileScalars];
    DrawUniforms(key, tile, range, dtype, x);
    WriteValues(x, ScalarsOf(tile), dtype, out);
  });
}

template <class W>
absl::StatusOr<Source> Normal(ProfileContext& context) {
  const DType dtype = context.dtype;
  TW_RETURN_IF_ERROR(context.Require("mean", 0));
  TW_RETURN_IF_ERROR(context.Require("stddev", 1));
  TW_ASSIGN_OR_RETURN(const uint64_t key, ReadKey(context));
  // The range starts at the dtype's first value above -1, and its width rounds to 2.
  const auto steps = static_cast<double>(uint64_t{2} << FormatOf(dtype).fraction_bits);
  const Affine range = {.scale = 2, .shift = 1 / steps - 1};
  const auto root_two = static_cast<W>(RoundToDType(std::numbers::sqrt2, dtype));
  return FromTiles(context, 16, [=](const Tile& tile, std::byte* out) {
    const size_t count = ScalarsOf(tile);
    alignas(64) W x[kTileScalars];
    DrawUniforms(key, tile, range, dtype, x);
    RoundValues(x, count, dtype);
    math::InverseErf(x, count);
    RoundValues(x, count, dtype);
    for (size_t i = 0; i < count; ++i) x[i] *= root_two;
    WriteValues(x, count, dtype, out);
  });
}

absl::StatusOr<Source> Bernoulli(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const uint64_t key, ReadKey(context));
  TW_ASSIGN_OR_RETURN(const double p, context.parameters.Real("p", 0.5));
  if (!(p >= 0 && p <= 1)) return context.parameters.Refuse("p", p, "it must be from 0 to 1");
  return FromTiles(context, 6,
                   [key, limit = static_cast<float>(p)](const Tile& tile, std::byte* out) {
                     alignas(64) float u[kTileScalars];
                     DrawUnits(key, tile, DType::kFloat32, u);
                     const size_t count = ScalarsOf(tile);
                     for (size_t i = 0; i < count; ++i)
                       out[i] = static_cast<std::byte>(u[i] < limit);
                   });
}

// JAX reduces a number of twice the width, in arithmetic that wraps at the width.
template <class Unsigned>
absl::StatusOr<Source> Integers(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const uint64_t key, ReadKey(context));
  TW_ASSIGN_OR_RETURN(const IntegerRange range, ReadIntegerRange(context));
  const auto span = static_cast<Unsigned>(range.span());  // 0 for the whole width.
  const Unsigned root = span == 0 ? 0 : (Unsigned{1} << 4 * sizeof(Unsigned)) % span;
  const Unsigned weight = span == 0 ? 0 : root * root % span;
  const std::array keys = {Child(key, 0), Child(key, 1)};
  return FromTiles(context, 32,
                   [=, bytes = context.dtype.size()](const Tile& tile, std::byte* out) {
                     const size_t count = ScalarsOf(tile);
                     alignas(64) Unsigned low[kTileScalars];
                     DrawBits(keys[1], tile, low);
                     if (weight != 0) {
                       alignas(64) Unsigned high[kTileScalars];
                       DrawBits(keys[0], tile, high);
                       for (size_t i = 0; i < count; ++i)
                         low[i] = high[i] % span * weight + low[i] % span;
                     }
                     if (span != 0) {
                       for (size_t i = 0; i < count; ++i) low[i] %= span;
                     }
                     WriteIntegers(low, count, range.offset(), bytes, out);
                   });
}

// Stably sorts `order` by the bits of its positions: a radix sort of the words bits:value.
bool SortByBits(uint64_t key, std::span<uint32_t> order, const Cancellation* cancellation) {
  constexpr int kPasses = 3;
  constexpr int kDigitBits = 11;
  const auto digit = [](uint64_t item, int pass) {
    return item >> (32 + pass * kDigitBits) & ((1 << kDigitBits) - 1);
  };
  auto items = std::make_unique_for_overwrite<uint64_t[]>(order.size());
  auto sorted = std::make_unique_for_overwrite<uint64_t[]>(order.size());
  std::array<uint32_t, 1 << kDigitBits> places[kPasses] = {};

  const auto draw = [&](size_t first, size_t count) {
    alignas(64) uint32_t bits[kTileScalars];
    DrawBits(key, {.count = DivideRoundingUp(count, kGroupScalars), .first = first / kGroupScalars},
             bits);
    for (size_t i = 0; i < count; ++i) {
      const uint64_t item = items[first + i] = Join32(bits[i], order[first + i]);
      for (int pass = 0; pass < kPasses; ++pass) ++places[pass][digit(item, pass)];
    }
  };
  if (!ForEachBatch(order.size(), cancellation, draw)) return false;
  for (int pass = 0; pass < kPasses; ++pass) {
    auto& place = places[pass];
    std::exclusive_scan(place.begin(), place.end(), place.begin(), uint32_t{0});
    const auto scatter = [&](size_t first, size_t count) {
      for (const uint64_t item : std::span(&items[first], count)) {
        sorted[place[digit(item, pass)]++] = item;
      }
    };
    if (!ForEachBatch(order.size(), cancellation, scatter)) return false;
    items.swap(sorted);
  }
  return ForEachBatch(order.size(), cancellation, [&](size_t first, size_t count) {
    for (size_t i = first; i < first + count; ++i) order[i] = Low32(items[i]);
  });
}

absl::StatusOr<Source> Permutation(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const uint64_t root, ReadKey(context));
  // The least number of sorts for which (2^32 - 1)^sorts is at least n^3.
  const uint64_t n = context.count;
  const uint64_t sorts = n <= 1 ? 0 : n <= 1625 ? 1 : n <= 2642245 ? 2 : 3;
  const auto shuffle = [=](std::span<uint32_t> order, const Cancellation* cancellation) {
    uint64_t key = root;
    for (uint64_t i = 0; i < sorts; ++i, key = Child(key, 0)) {
      if (!SortByBits(Child(key, 1), order, cancellation)) return false;
    }
    return true;
  };
  return CompilePermutation(context, {.work_per_element = 100 * sorts,
                                      .scratch_bytes_per_element = 2 * sizeof(uint64_t),
                                      .next_counter = n,
                                      .shuffle = shuffle});
}

constexpr DTypeSet k64BitIntegers = SetOf({DType::kInt64, DType::kUint64});

constexpr Case kCases[] = {
    {"uniform", kUpToSingle, Uniform<float>},
    {"uniform", kDouble, Uniform<double>},
    {"uniform", kIntegers & ~k64BitIntegers, Integers<uint32_t>},
    {"uniform", k64BitIntegers, Integers<uint64_t>},
    {"bits", kUnsigned & ~k64BitIntegers, Bits<uint32_t>},
    {"bits", kUnsigned& k64BitIntegers, Bits<uint64_t>},
    {"bernoulli", kBool, Bernoulli},
    {"normal", kUpToSingle, Normal<float>},
    {"normal", kDouble, Normal<double>},
    {"permutation", kIntegers, Permutation},
};

}  // namespace

constinit const Cases kJax = kCases;

}  // namespace tensorwell::internal::profiles

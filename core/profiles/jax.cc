// jax.random's distributions, with Threefry keys.

#include <array>
#include <cmath>
#include <memory>
#include <numeric>

#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/engines/philox.h"
#include "tensorwell/core/engines/sources.h"
#include "tensorwell/core/kernel/output.h"
#include "tensorwell/core/profiles/definition.h"
#include "tensorwell/core/profiles/erf.h"
#include "tensorwell/core/profiles/jax_key.h"
#include "tensorwell/core/profiles/values.h"
#include "tensorwell/core/profiles/whole_shuffle.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles {
namespace {

size_t ScalarsOf(const Tile& tile) { return tile.padded_count() * kGroupScalars; }

// The bits that a real float dtype draws.
int WidthOf(DType dtype) {
  return dtype == DType::kBfloat16 ? 8 : 8 * static_cast<int>(dtype.size());
}

// Uniforms on [0, 1), from the top of those bits. A group has kElements.
template <size_t kElements = kGroupScalars, class W>
void DrawUnits(const JaxKey& key, const Tile& tile, DType dtype, W* u) {
  alignas(64) std::conditional_t<sizeof(W) == 8, uint64_t, uint32_t> bits[kTileScalars];
  key.Draw<kElements>(tile, bits);
  const int fraction = FormatOf(dtype).fraction_bits;
  const int unused = WidthOf(dtype) - fraction;
  const size_t count = tile.padded_count() * kElements;
  for (size_t i = 0; i < count; ++i) u[i] = LowFraction<W>(bits[i] >> unused, fraction);
}

// JAX then takes the maximum with the lower bound, which no rounding here can fall below.
template <size_t kElements = kGroupScalars, class W>
void DrawUniforms(const JaxKey& key, const Tile& tile, Affine range, DType dtype, W* x) {
  DrawUnits<kElements>(key, tile, dtype, x);
  const size_t count = tile.padded_count() * kElements;
  if (dtype.size() == 2) return Scale(x, count, range, dtype);
  ScaleFused(x, count, range);
}

double RootTwo(DType dtype) { return RoundToDType(std::numbers::sqrt2, dtype); }

// Takes uniforms between -1 and 1 to normals, which are yet to be rounded to the dtype.
template <class W>
void ToNormals(W* x, size_t count, DType dtype) {
  const auto root_two = static_cast<W>(RootTwo(dtype));
  math::InverseErf(x, count);
  RoundValues(x, count, dtype);
  for (size_t i = 0; i < count; ++i) x[i] *= root_two;
}

template <size_t kElements, class W>
void DrawNormals(const JaxKey& key, const Tile& tile, DType dtype, W* x) {
  // The range starts at the dtype's first value above -1, and its width rounds to 2.
  const auto steps = static_cast<double>(uint64_t{2} << FormatOf(dtype).fraction_bits);
  const size_t count = tile.padded_count() * kElements;
  DrawUniforms<kElements>(key, tile, {.scale = 2, .shift = 1 / steps - 1}, dtype, x);
  RoundValues(x, count, dtype);
  ToNormals(x, count, dtype);
}

Source FromTiles(const ProfileContext& context, uint64_t work, decltype(TileRule::sample) sample) {
  return MakeSource(TileRule{
      .work_per_scalar = work, .next_counter = context.count, .sample = std::move(sample)});
}

template <class Unsigned>
absl::StatusOr<Source> Bits(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const JaxKey key, JaxKey::Read(context, context.dtype.row().bits));
  return FromTiles(context, 4,
                   [key, bytes = context.dtype.size()](const Tile& tile, std::byte* out) {
                     alignas(64) Unsigned bits[kTileScalars];
                     key.Draw(tile, bits);
                     WriteIntegers(bits, ScalarsOf(tile), 0, bytes, out);
                   });
}

template <class W>
absl::StatusOr<Source> Uniform(ProfileContext& context) {
  const DType dtype = context.dtype;
  TW_ASSIGN_OR_RETURN(const JaxKey key, JaxKey::Read(context, WidthOf(dtype)));
  TW_ASSIGN_OR_RETURN(const Affine range, ReadFloatRange(context, dtype));
  return FromTiles(context, 6, [=](const Tile& tile, std::byte* out) {
    alignas(64) W x[kTileScalars];
    DrawUniforms(key, tile, range, dtype, x);
    WriteValues(x, ScalarsOf(tile), dtype, out);
  });
}

absl::StatusOr<JaxKey> ReadNormalKey(ProfileContext& context) {
  TW_RETURN_IF_ERROR(context.Require("mean", 0));
  TW_RETURN_IF_ERROR(context.Require("stddev", 1));
  return JaxKey::Read(context, WidthOf(context.dtype.scalar()));
}

template <class W>
absl::StatusOr<Source> Normal(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const JaxKey key, ReadNormalKey(context));
  return FromTiles(context, 16, [=, dtype = context.dtype](const Tile& tile, std::byte* out) {
    alignas(64) W x[kTileScalars];
    DrawNormals<kGroupScalars>(key, tile, dtype, x);
    WriteValues(x, ScalarsOf(tile), dtype, out);
  });
}

// Each part has a key of its own.
template <class W>
absl::StatusOr<Source> ComplexNormal(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const JaxKey key, ReadNormalKey(context));
  const std::array keys = {key.Split(0), key.Split(1)};
  return FromTiles(context, 16, [keys](const Tile& tile, std::byte* out) {
    constexpr W kScale = 1 / std::numbers::sqrt2_v<W>;
    const size_t count = ScalarsOf(tile);
    alignas(64) W parts[2][kTileScalars / 2];
    alignas(64) W x[kTileScalars];
    for (size_t i = 0; i < 2; ++i)
      DrawNormals<kGroupScalars / 2>(keys[i], tile, kDTypeOf<W>, parts[i]);
    for (size_t i = 0; i < count; ++i) x[i] = parts[i % 2][i / 2] * kScale;
    WriteValues(x, count, kDTypeOf<W>, out);
  });
}

// erf(bound / sqrt(2)), as XLA computes it. That divides by a reciprocal, but for bfloat16.
double UniformAt(double bound, DType dtype) {
  if (std::isinf(bound)) return std::copysign(1, bound);
  const DType reciprocal = dtype == DType::kBfloat16 ? DType::kFloat32 : dtype;
  const double x = Converted(bound * Converted(1 / RootTwo(dtype), reciprocal), dtype);
  return dtype == DType::kFloat64 ? Erf(x) : Converted(XlaErf(static_cast<float>(x)), dtype);
}

// The dtype's least value above this one, which may be minus infinity.
double NextAbove(double value, DType dtype) {
  if (std::isinf(value)) return -FormatOf(dtype).greatest;
  return RoundToDType(std::nextafter(value, INFINITY), dtype, Rounding::kUp);
}

template <class W>
absl::StatusOr<Source> TruncatedNormal(ProfileContext& context) {
  const DType dtype = context.dtype;
  TW_ASSIGN_OR_RETURN(const JaxKey key, ReadNormalKey(context));
  const auto read = [&](std::string_view name, double fallback) -> absl::StatusOr<double> {
    TW_ASSIGN_OR_RETURN(const double bound, context.parameters.Real(name, fallback));
    return std::isinf(bound) ? bound : ReadFinite(context, name, fallback, dtype);
  };
  TW_ASSIGN_OR_RETURN(const double low, read("low", -2));
  TW_ASSIGN_OR_RETURN(const double high, read("high", 2));
  if (low >= high) {
    return context.parameters.Refuse("high", high,
                                     FormatText("as a %s it must be above low", dtype.name()));
  }
  const double from = UniformAt(low, dtype);
  const Affine range = {.scale = Converted(UniformAt(high, dtype) - from, dtype), .shift = from};
  const auto least = static_cast<W>(NextAbove(low, dtype));
  const auto greatest = static_cast<W>(-NextAbove(-high, dtype));
  return FromTiles(context, 20, [=](const Tile& tile, std::byte* out) {
    const size_t count = ScalarsOf(tile);
    alignas(64) W u[kTileScalars];
    alignas(64) W x[kTileScalars];
    DrawUniforms(key, tile, range, dtype, u);
    RoundValues(u, count, dtype);
    // The inverse is infinite at the ends, and only the clamp makes it a number.
    for (size_t i = 0; i < count; ++i) x[i] = std::abs(u[i]) < 1 ? u[i] : 0;
    ToNormals(x, count, dtype);
    for (size_t i = 0; i < count; ++i) {
      const W end = u[i] < 0 ? least : greatest;
      const W value = std::abs(u[i]) < 1 ? x[i] : end;
      const W raised = value < least ? least : value;
      x[i] = raised > greatest ? greatest : raised;
    }
    WriteValues(x, count, dtype, out);
  });
}

absl::StatusOr<Source> Bernoulli(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const JaxKey key, JaxKey::Read(context, 32));
  TW_ASSIGN_OR_RETURN(const double p, ReadProbability(context));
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
  TW_ASSIGN_OR_RETURN(const JaxKey key, JaxKey::Read(context, 8 * sizeof(Unsigned)));
  TW_ASSIGN_OR_RETURN(const IntegerRange range, ReadIntegerRange(context));
  const auto span = static_cast<Unsigned>(range.span());  // 0 for the whole width.
  const Unsigned root = span == 0 ? 0 : (Unsigned{1} << 4 * sizeof(Unsigned)) % span;
  const Unsigned weight = span == 0 ? 0 : root * root % span;
  const std::array keys = {key.Split(0), key.Split(1)};
  return FromTiles(context, 32,
                   [=, bytes = context.dtype.size()](const Tile& tile, std::byte* out) {
                     const size_t count = ScalarsOf(tile);
                     alignas(64) Unsigned low[kTileScalars];
                     keys[1].Draw(tile, low);
                     if (weight != 0) {
                       alignas(64) Unsigned high[kTileScalars];
                       keys[0].Draw(tile, high);
                       math::Remainders(high, count, span);
                       math::Remainders(low, count, span);
                       for (size_t i = 0; i < count; ++i) low[i] += high[i] * weight;
                     }
                     if (span != 0) math::Remainders(low, count, span);
                     WriteIntegers(low, count, range.offset(), bytes, out);
                   });
}

// Stably sorts `order` by the bits of its positions: a radix sort of the words bits:value.
bool SortByBits(const JaxKey& key, std::span<uint32_t> order, const Cancellation* cancellation) {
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
    key.Draw({.count = DivideRoundingUp(count, kGroupScalars), .first = first / kGroupScalars},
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
  TW_ASSIGN_OR_RETURN(const JaxKey root, JaxKey::Read(context, 32));
  // The least number of sorts for which (2^32 - 1)^sorts is at least n^3.
  const uint64_t n = context.count;
  const uint64_t sorts = n <= 1 ? 0 : n <= 1625 ? 1 : n <= 2642245 ? 2 : 3;
  const auto shuffle = [=](std::span<uint32_t> order, const Cancellation* cancellation) {
    JaxKey key = root;
    for (uint64_t i = 0; i < sorts; ++i, key = key.Split(0)) {
      if (!SortByBits(key.Split(1), order, cancellation)) return false;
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
    {"normal", kComplex64, ComplexNormal<float>},
    {"normal", kComplex128, ComplexNormal<double>},
    {"truncated_normal", kUpToSingle, TruncatedNormal<float>},
    {"truncated_normal", kDouble, TruncatedNormal<double>},
    {"permutation", kIntegers, Permutation},
};

}  // namespace

constinit const Cases kJax = kCases;

}  // namespace tensorwell::internal::profiles

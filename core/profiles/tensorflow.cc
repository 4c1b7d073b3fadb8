// TensorFlow's stateless and stateful random operations, which differ only in where they start.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/engines/philox.h"
#include "tensorwell/core/engines/sources.h"
#include "tensorwell/core/kernel/output.h"
#include "tensorwell/core/profiles/definition.h"
#include "tensorwell/core/profiles/values.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles {
namespace {

// TensorFlow sets this many blocks aside for each element of a stateful call, and this many words
// for each element of a truncated normal.
constexpr uint64_t kReserved = 256;

struct CounterRange {
  uint64_t key;
  absl::uint128 start;
  absl::uint128 next_counter;
};

absl::StatusOr<CounterRange> ReserveCounters(ProfileContext& context) {
  const uint64_t seed = context.spec.seed;
  TW_ASSIGN_OR_RETURN(const uint64_t seed2, context.SecondSeed());
  const absl::uint128 next_counter = context.counter() + absl::uint128(context.count) * kReserved;
  if (context.options.call_name() == "tensorflow") {
    const auto mixed = PhiloxBlock(0x02461E293EC8F720, absl::MakeUint128(seed2, seed));
    return CounterRange{Join32(mixed[1], mixed[0]),
                        absl::MakeUint128(Join32(mixed[3], mixed[2]), 0), next_counter};
  }
  if (seed == 0 && seed2 == 0) {
    return Invalid(
        "tensorflow-stateful: seed and seed2 are both 0, for which TensorFlow picks seeds at "
        "random; give either. tf.random.set_seed(0) with seed=0 means seed2=2147483647");
  }
  return CounterRange{seed, absl::MakeUint128(seed2, 0) + context.counter(), next_counter};
}

// A group is one block: four scalars, or two of 64 bits.
size_t BlockScalars(DType dtype) { return dtype.size() == 8 ? 2 : 4; }

absl::StatusOr<Source> FromBlocks(ProfileContext& context, uint64_t work,
                                  Convert<uint32_t> convert) {
  TW_ASSIGN_OR_RETURN(const CounterRange counters, ReserveCounters(context));
  const size_t scalars = BlockScalars(context.dtype);
  return MakeSource(
      TileRule{.group_scalars = scalars,
               .work_per_scalar = work * 4 / scalars,
               .next_counter = counters.next_counter,
               .sample = [=, convert = std::move(convert)](const Tile& tile, std::byte* out) {
                 alignas(64) uint32_t words[kTileScalars];
                 PhiloxBlocks(counters.key, counters.start, tile, words);
                 convert(words, tile.padded_count() * scalars, out);
               }});
}

template <class W>
W Unit(const uint32_t* words, size_t i, int fraction_bits = std::numeric_limits<W>::digits - 1) {
  if constexpr (sizeof(W) == 8) {
    return LowFraction<W>(Join32(words[2 * i], words[2 * i + 1]), fraction_bits);
  } else {
    return LowFraction<W>(words[i], fraction_bits);
  }
}

template <class W>
absl::StatusOr<Source> Uniform(ProfileContext& context) {
  const DType dtype = context.dtype;
  TW_ASSIGN_OR_RETURN(const Affine range, ReadFloatRange(context, dtype));
  const int bits = FormatOf(dtype).fraction_bits;
  return FromBlocks(context, 3, [=](const uint32_t* words, size_t count, std::byte* out) {
    alignas(64) W x[kTileScalars];
    for (size_t i = 0; i < count; ++i) x[i] = Unit<W>(words, i, bits);
    Scale(x, count, range, dtype);
    WriteValues(x, count, dtype, out);
  });
}

absl::StatusOr<Source> Bits(ProfileContext& context) {
  const size_t bytes = context.dtype.size();
  return FromBlocks(context, 1, [=](const uint32_t* words, size_t count, std::byte* out) {
    std::memcpy(out, words, count * bytes);
  });
}

template <class Unsigned>
absl::StatusOr<Source> Integers(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const IntegerRange range, ReadIntegerRange(context));
  if (range.high > GreatestInteger(context.dtype)) {
    return context.parameters.Refuse(
        "high", range.high,
        FormatText("TensorFlow's maxval must be an %s; lower it, or use bits for the whole range",
                   context.dtype.name()));
  }
  const auto span = static_cast<Unsigned>(range.span());
  return FromBlocks(context, 10, [=](const uint32_t* words, size_t count, std::byte* out) {
    alignas(64) Unsigned x[kTileScalars];
    std::memcpy(x, words, count * sizeof(Unsigned));
    math::Remainders(x, count, span);
    WriteIntegers(x, count, range.offset(), sizeof(Unsigned), out);
  });
}

template <class W>
void StandardNormals(const uint32_t* words, size_t count, W* z) {
  Pairs<W> pairs;
  for (size_t j = 0; j < count / 2; ++j) {
    pairs.radius[j] = std::max(Unit<W>(words, 2 * j), static_cast<W>(1e-7));
    pairs.angle[j] = static_cast<W>(kTwoPi * Unit<W>(words, 2 * j + 1));
  }
  pairs.Transform(count / 2);
  for (size_t j = 0; j < count / 2; ++j) {
    z[2 * j] = pairs.sine[j] * pairs.radius[j];
    z[2 * j + 1] = pairs.cosine[j] * pairs.radius[j];
  }
}

template <class W>
void WriteNormals(W* z, size_t count, Affine moments, DType dtype, std::byte* out) {
  RoundValues(z, count, dtype);
  Scale(z, count, moments, dtype);
  WriteValues(z, count, dtype, out);
}

template <class W>
absl::StatusOr<Source> Normal(ProfileContext& context) {
  const DType dtype = context.dtype;
  TW_ASSIGN_OR_RETURN(const Affine moments, ReadMoments(context, dtype));
  return FromBlocks(context, 10, [=](const uint32_t* words, size_t count, std::byte* out) {
    alignas(64) W z[kTileScalars];
    StandardNormals(words, count, z);
    WriteNormals(z, count, moments, dtype, out);
  });
}

// Each group has a stream of its own. Those still short of values read their next block together.
template <class W>
void TruncatedNormals(const CounterRange& counters, const Tile& tile, W* z) {
  constexpr size_t kScalars = 4 / kWordsIn<W>;
  uint16_t pending[kTileGroups];
  uint8_t kept[kTileGroups] = {};
  size_t count = tile.count;
  std::iota(pending, pending + count, 0);
  std::fill(z + count * kScalars, z + tile.padded_count() * kScalars, 0);
  for (uint64_t block = 0; count > 0; ++block) {
    const size_t padded = RoundUp(count, kGroupPadding);
    alignas(64) uint64_t low[kTileGroups];
    alignas(64) uint64_t high[kTileGroups];
    for (size_t i = 0; i < padded; ++i) {
      const absl::uint128 group = tile.group(pending[std::min(i, count - 1)]);
      const absl::uint128 counter = counters.start + group * (kReserved * kScalars / 4) + block;
      low[i] = absl::Uint128Low64(counter);
      high[i] = absl::Uint128High64(counter);
    }
    alignas(64) uint32_t words[kTileScalars];
    alignas(64) W tries[kTileScalars];
    PhiloxBlocksAt(counters.key, low, high, padded, words);
    StandardNormals(words, padded * kScalars, tries);

    size_t unfinished = 0;
    for (size_t i = 0; i < count; ++i) {
      const uint16_t group = pending[i];
      size_t filled = kept[group];
      for (size_t j = 0; j < kScalars && filled < kScalars; ++j) {
        const W value = tries[i * kScalars + j];
        z[group * kScalars + filled] = value;
        filled += std::abs(value) < 2 ? 1 : 0;
      }
      kept[group] = static_cast<uint8_t>(filled);
      pending[unfinished] = group;
      unfinished += filled < kScalars ? 1 : 0;
    }
    count = unfinished;
  }
}

// TensorFlow always cuts at two standard deviations. A spec may say so, but nothing else.
absl::Status CheckTruncation(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const double mean, context.parameters.Real("mean"));
  TW_ASSIGN_OR_RETURN(const double stddev, context.parameters.Real("stddev"));
  for (const auto& [name, cut] :
       {std::pair{"low", mean - 2 * stddev}, {"high", mean + 2 * stddev}}) {
    if (!context.parameters.Has(name)) continue;
    TW_ASSIGN_OR_RETURN(const double bound, context.parameters.Real(name));
    // A bound in decimal may miss the computed one by a rounding.
    if (!(std::abs(bound - cut) <= (std::abs(mean) + stddev) * 0x1p-50)) {
      return context.parameters.Refuse(
          name, bound, "TensorFlow has only the bounds mean -/+ 2 stddev; leave it out");
    }
    context.parameters.Remove(name);
  }
  return absl::OkStatus();
}

template <class W>
absl::StatusOr<Source> TruncatedNormal(ProfileContext& context) {
  const DType dtype = context.dtype;
  TW_ASSIGN_OR_RETURN(const Affine moments, ReadMoments(context, dtype));
  TW_RETURN_IF_ERROR(CheckTruncation(context));
  TW_ASSIGN_OR_RETURN(const CounterRange counters, ReserveCounters(context));
  const size_t scalars = BlockScalars(dtype);
  return MakeSource(TileRule{.group_scalars = scalars,
                             .work_per_scalar = 16 * kWordsIn<W>,
                             .next_counter = counters.next_counter,
                             .sample = [=](const Tile& tile, std::byte* out) {
                               alignas(64) W z[kTileScalars];
                               TruncatedNormals(counters, tile, z);
                               WriteNormals(z, tile.padded_count() * scalars, moments, dtype, out);
                             }});
}

constexpr Case kCases[] = {
    {"uniform", kUpToSingle, Uniform<float>},
    {"uniform", kDouble, Uniform<double>},
    {"uniform", SetOf({DType::kInt32}), Integers<uint32_t>},
    {"uniform", SetOf({DType::kInt64}), Integers<uint64_t>},
    {"bits", kWideIntegers, Bits},
    {"normal", kUpToSingle, Normal<float>},
    {"normal", kDouble, Normal<double>},
    {"truncated_normal", kUpToSingle, TruncatedNormal<float>},
    {"truncated_normal", kDouble, TruncatedNormal<double>},
};

}  // namespace

constinit const Cases kTensorFlow = kCases;

}  // namespace tensorwell::internal::profiles

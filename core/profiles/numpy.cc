// NumPy's engines, and its draws that reject nothing.

#include "tensorwell/core/profiles/numpy.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "tensorwell/core/engines/mt19937.h"
#include "tensorwell/core/engines/pcg64.h"
#include "tensorwell/core/engines/philox64.h"
#include "tensorwell/core/engines/sources.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles {
namespace numpy {
namespace {

constexpr uint32_t kBlockOutputs = 4;

void PhiloxOutputs(std::array<uint64_t, 2> key, absl::uint128 start, absl::uint128 first,
                   std::span<uint64_t> out) {
  // The counter steps before each block, and carries into its third word.
  absl::uint128 counter = start + (first >> 2) + 1;
  for (auto used = static_cast<size_t>(first & 3); !out.empty(); used = 0, ++counter) {
    const auto block = Philox64Block(
        key,
        {absl::Uint128Low64(counter), absl::Uint128High64(counter), counter < start ? 1U : 0U, 0});
    const size_t count = std::min(out.size(), kBlockOutputs - used);
    if (count == kBlockOutputs) {
      std::ranges::copy(block, out.begin());
    } else {
      std::copy_n(block.begin() + used, count, out.begin());
    }
    out = out.subspan(count);
  }
}

absl::StatusOr<WideEngine> ReadEngine(ProfileContext& context) {
  Place start = {.counter = context.counter()};
  if (context.options.Has("spare")) {
    TW_ASSIGN_OR_RETURN(const absl::int128 spare, context.options.Integer("spare", 0, UINT32_MAX));
    start.spare = static_cast<uint32_t>(spare);
  }
  if (context.spec.engine == Engine::kPcg64) {
    const auto generate = [engine = Pcg64(context.spec.seed), offset = start.counter](
                              absl::uint128 first, std::span<uint64_t> out) {
      engine.Generate(offset + first, out);
    };
    return WideEngine{generate, 1, start};
  }
  if (context.options.Has("skip")) {
    TW_ASSIGN_OR_RETURN(const absl::int128 skip, context.options.Integer("skip", 0, 3));
    start.skip = static_cast<uint32_t>(skip);
  }
  TW_ASSIGN_OR_RETURN(const uint64_t seed2, context.SecondSeed());
  return WideEngine{
      std::bind_front(PhiloxOutputs, std::array{context.spec.seed, seed2}, start.counter),
      kBlockOutputs, start};
}

// Each scalar takes `kScalarWords` words. A group takes a block's worth of them.
template <size_t kScalarWords>
absl::StatusOr<Source> FromWords(ProfileContext& context, const Convert<uint32_t>& convert,
                                 uint64_t more_work = 0, uint64_t table_bytes = 0) {
  constexpr size_t kGroupWords = kMaxGroupBytes / sizeof(uint32_t);
  TW_ASSIGN_OR_RETURN(const auto stream, OpenWords(context, kScalarWords == 1 ? OutputUse::kHalves
                                                                              : OutputUse::kWhole));
  const auto sample = [=](const Tile& tile, std::byte* out) {
    alignas(64) uint32_t words[kGroupWords * kTileGroups];
    const WordStream::Read read = stream->Open();
    for (size_t i = 0, next = 0; i < tile.count; i = next) {
      next = tile.groups == nullptr ? tile.count : i + 1;
      while (next < tile.count && tile.groups[next] == tile.groups[next - 1] + 1) ++next;
      read(absl::uint128(tile.group(i)) * kGroupWords,
           {words + kGroupWords * i, kGroupWords * (next - i)});
    }
    const size_t end = kGroupWords * tile.padded_count();
    std::fill(words + kGroupWords * tile.count, words + end, 0);
    convert(words, end / kScalarWords, out);
  };
  const absl::uint128 words = absl::uint128(context.count) * kScalarWords;
  Source source = MakeSource(TileRule{.group_scalars = kGroupWords / kScalarWords,
                                      .work_per_scalar = 6 * kScalarWords + more_work,
                                      .work_per_run = static_cast<uint64_t>(stream->SeekWork(0, 0)),
                                      .table_bytes = table_bytes,
                                      .next_counter = stream->CounterPast(words),
                                      .sample = sample});
  // The next draw may share the last block, as this one shares its first.
  if (context.options.Has("skip")) source.least_next_counter = stream->After(words).counter;
  source.find_end = [stream, words](const Cancellation*) { return stream->After(words); };
  return source;
}

// The same for two words, with any of the engines.
absl::StatusOr<Source> FromWordPairs(ProfileContext& context, const Convert<uint32_t>& convert,
                                     uint64_t more_work = 0, uint64_t table_bytes = 0) {
  if (!IsLegacy(context)) return FromWords<2>(context, convert, more_work, table_bytes);
  TW_RETURN_IF_ERROR(CheckMt19937Seed(context.spec.seed));
  TW_ASSIGN_OR_RETURN(const Place start, context.StartWithSpareNormal());
  return MakeSource(GroupRule<Mt19937>{.seed = context.spec.seed,
                                       .position = start.counter,
                                       .scalar_count = context.count,
                                       .scalar_bytes = context.dtype.size(),
                                       .group_words = 2,
                                       .work_per_scalar = 6 + more_work,
                                       .table_bytes = table_bytes,
                                       .convert = convert});
}

// Writes `map` of each pair's float64 uniform.
template <class Map>
void MapUnits(bool legacy, const uint32_t* words, size_t count, Map map, std::byte* out) {
  const auto write = [&](size_t i, double u) {
    const double value = map(u);
    std::memcpy(out + i * sizeof(value), &value, sizeof(value));
  };
  if (legacy) {
    for (size_t i = 0; i < count; ++i) write(i, LegacyUnit(words[2 * i], words[2 * i + 1]));
    return;
  }
  for (size_t i = 0; i < count; ++i) {
    uint64_t output = 0;
    std::memcpy(&output, words + 2 * i, sizeof(output));
    write(i, Unit(output));
  }
}

absl::StatusOr<Source> Bits(ProfileContext& context) {
  return FromWords<2>(context, [](const uint32_t* words, size_t count, std::byte* out) {
    std::memcpy(out, words, count * sizeof(uint64_t));
  });
}

absl::StatusOr<Source> Doubles(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const Affine range, ReadFloatRange(context, DType::kFloat64));
  const bool legacy = IsLegacy(context);
  return FromWordPairs(context, [=](const uint32_t* words, size_t count, std::byte* out) {
    MapUnits(
        legacy, words, count, [range](double u) { return range.shift + range.scale * u; }, out);
  });
}

absl::StatusOr<Source> Singles(ProfileContext& context) {
  TW_RETURN_IF_ERROR(context.Require("low", 0));
  TW_RETURN_IF_ERROR(context.Require("high", 1));
  return FromWords<1>(context, [](const uint32_t* words, size_t count, std::byte* out) {
    for (size_t i = 0; i < count; ++i) {
      const float value = Unit(words[i]);
      std::memcpy(out + i * sizeof(value), &value, sizeof(value));
    }
  });
}

constexpr DTypeSet kChoosable = kBool | kIntegers | kFloats;

constexpr Case kCases[] = {
    {"bits", SetOf({DType::kUint64}), Bits},
    {"uniform", kSingle, Singles},
    {"uniform", kDouble, Doubles},
    {"uniform", kBool | kIntegers, Integers},
    {"normal", kSingle, SingleNormals},
    {"normal", kDouble, DoubleNormals},
    {"exponential", kSingle, SingleExponentials},
    {"exponential", kDouble, DoubleExponentials},
    {"categorical", kIntegers, Categorical},
    {"choice", kChoosable, Choice},
    {"permutation", kIntegers, Permutation},
};

constexpr Case kLegacyCases[] = {
    {"uniform", kDouble, Doubles},           {"uniform", kBool | kIntegers, Integers},
    {"normal", kDouble, LegacyNormals},      {"exponential", kDouble, LegacyExponentials},
    {"categorical", kIntegers, Categorical}, {"choice", kChoosable, Choice},
    {"permutation", kIntegers, Permutation},
};

}  // namespace

absl::StatusOr<std::shared_ptr<const WordStream>> OpenWords(ProfileContext& context,
                                                            OutputUse use) {
  if (IsLegacy(context)) {
    TW_RETURN_IF_ERROR(CheckMt19937Seed(context.spec.seed));
    TW_ASSIGN_OR_RETURN(const Place start, context.StartWithSpareNormal());
    return TwisterWords(context.spec.seed, start);
  }
  TW_ASSIGN_OR_RETURN(WideEngine engine, ReadEngine(context));
  return WideWords(std::move(engine), use);
}

absl::StatusOr<Source> FromUnits(ProfileContext& context, const UnitRule& rule) {
  const auto convert = [legacy = IsLegacy(context), finish = rule.convert](
                           const uint32_t* words, size_t count, std::byte* out) {
    alignas(64) double u[kTileScalars];
    MapUnits(legacy, words, count, std::identity(), reinterpret_cast<std::byte*>(u));
    finish(u, count, out);
  };
  return FromWordPairs(context, convert, rule.work_per_scalar, rule.table_bytes);
}

}  // namespace numpy

constinit const Cases kNumPy = numpy::kCases;
constinit const Cases kNumPyLegacy = numpy::kLegacyCases;

}  // namespace tensorwell::internal::profiles

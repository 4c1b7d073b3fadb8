// NumPy's engines, and its draws that reject nothing.

#include "tensorwell/core/profiles/numpy.h"

#include <cstring>
#include <limits>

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

// Each scalar is `convert` of one Word. A group takes a block's worth of them.
template <class Word, class Convert>
absl::StatusOr<Source> FromWords(ProfileContext& context, Convert convert) {
  constexpr size_t kGroupWords = kMaxGroupBytes / sizeof(uint32_t);
  constexpr size_t kScalarWords = std::numeric_limits<Word>::digits / 32;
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
    const size_t end = kGroupWords * tile.count;
    for (size_t i = 0; i < end; i += kScalarWords) {
      Word word;
      std::memcpy(&word, words + i, sizeof(word));
      const auto value = convert(word);
      std::memcpy(out + i * sizeof(uint32_t), &value, sizeof(value));
    }
  };
  const absl::uint128 words = absl::uint128(context.count) * kScalarWords;
  Source source = MakeSource(TileRule{.group_scalars = kGroupWords / kScalarWords,
                                      .work_per_scalar = 6 * kScalarWords,
                                      .work_per_run = static_cast<uint64_t>(stream->SeekWork(0, 0)),
                                      .next_counter = stream->CounterPast(words),
                                      .sample = sample});
  // The next draw may share the last block, as this one shares its first.
  if (context.options.Has("skip")) source.least_next_counter = stream->After(words).counter;
  source.find_end = [stream, words](const Cancellation*) { return stream->After(words); };
  return source;
}

absl::StatusOr<Source> Bits(ProfileContext& context) {
  return FromWords<uint64_t>(context, [](uint64_t output) { return output; });
}

absl::StatusOr<Source> Doubles(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const Affine range, ReadFloatRange(context, DType::kFloat64));
  return FromWords<uint64_t>(
      context, [range](uint64_t output) { return range.shift + range.scale * Unit(output); });
}

absl::StatusOr<Source> Singles(ProfileContext& context) {
  TW_RETURN_IF_ERROR(context.Require("low", 0));
  TW_RETURN_IF_ERROR(context.Require("high", 1));
  return FromWords<uint32_t>(context, [](uint32_t word) { return Unit(word); });
}

absl::StatusOr<Source> LegacyDoubles(ProfileContext& context) {
  TW_RETURN_IF_ERROR(CheckMt19937Seed(context.spec.seed));
  TW_ASSIGN_OR_RETURN(const Place start, context.StartWithSpareNormal());
  TW_ASSIGN_OR_RETURN(const Affine range, ReadFloatRange(context, DType::kFloat64));
  const auto convert = [range](const uint32_t* words, size_t count, std::byte* out) {
    for (size_t i = 0; i < count; ++i) {
      const double value = range.shift + range.scale * LegacyUnit(words[2 * i], words[2 * i + 1]);
      std::memcpy(out + i * sizeof(value), &value, sizeof(value));
    }
  };
  return MakeSource(GroupRule<Mt19937>{.seed = context.spec.seed,
                                       .position = start.counter,
                                       .scalar_count = context.count,
                                       .scalar_bytes = sizeof(double),
                                       .group_words = 2,
                                       .work_per_scalar = 6,
                                       .convert = convert});
}

constexpr Case kCases[] = {
    {"bits", SetOf({DType::kUint64}), Bits}, {"uniform", kSingle, Singles},
    {"uniform", kDouble, Doubles},           {"uniform", kBool | kIntegers, Integers},
    {"normal", kSingle, SingleNormals},      {"normal", kDouble, DoubleNormals},
    {"permutation", kIntegers, Permutation},
};

constexpr Case kLegacyCases[] = {
    {"uniform", kDouble, LegacyDoubles},
    {"uniform", kBool | kIntegers, Integers},
    {"normal", kDouble, LegacyNormals},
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

}  // namespace numpy

constinit const Cases kNumPy = numpy::kCases;
constinit const Cases kNumPyLegacy = numpy::kLegacyCases;

}  // namespace tensorwell::internal::profiles

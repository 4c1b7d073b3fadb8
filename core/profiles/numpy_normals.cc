// NumPy's normals: Marsaglia and Tsang's ziggurat, and the legacy generator's polar method.

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <optional>

#include "tensorwell/core/kernel/math.h"
#include "tensorwell/core/profiles/numpy.h"
#include "tensorwell/core/profiles/shifting_draws.h"
#include "tensorwell/core/profiles/spare_first.h"
#include "tensorwell/core/profiles/ziggurat.h"
#include "tensorwell/core/profiles/ziggurat_edges.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles::numpy {
namespace {

template <class W>
class NormalZiggurat {
 public:
  static constexpr double kMeanPieces = 1.03;

  using Word = typename ZigguratLayers<W>::Word;

  bool TryInside(Word word, W& x) const {
    x = WithSign(layers_.Along(word % kZigguratLayers, SizeOf(word)), word >> 8);
    return layers_.IsInside(word % kZigguratLayers, SizeOf(word));
  }

  W operator()(WordReader& words) const {
    for (W x = 0;;) {
      const Word word = words.Next<Word>();
      if (TryInside(word, x)) return x;
      const size_t layer = word % kZigguratLayers;
      if (layer == 0) return WithSign(Tail(words), SizeOf(word) >> 8);
      if (layers_.DrawHeight(layer, words) < Height(x)) return x;
    }
  }

 private:
  static constexpr Word kSizes = Word{1} << (std::numeric_limits<W>::digits - 1);

  static Word SizeOf(Word word) { return word >> 9 & (kSizes - 1); }
  static double Height(double x) { return math::Exp(-0.5 * x * x); }

  // Negative if the lowest bit is set. A branch here would be mispredicted half the time.
  static W WithSign(W x, Word bits) {
    return std::bit_cast<W>(std::bit_cast<Word>(x) | bits << (8 * sizeof(Word) - 1));
  }

  static W Tail(WordReader& words) {
    constexpr auto kStart = static_cast<W>(3.6541528853610087963519472518);
    constexpr auto kInverse = static_cast<W>(0.27366123732975827203338247596);
    while (true) {
      alignas(64) W logs[16];
      std::ranges::fill(logs, 1);
      for (size_t i = 0; i < 2; ++i) logs[i] -= Unit(words.Next<Word>());
      math::Logs(logs, 2);
      const W x = -kInverse * logs[0];
      if (-logs[1] - logs[1] > x * x) return kStart + x;
    }
  }

  ZigguratLayers<W> layers_{kNormalEdges, kSizes, Height,
                            [](double x) { return static_cast<W>(x); }};
};

// Makes `pairs` pairs of standard normals, from points that fall inside the unit circle.
void PolarPairs(WordReader& words, size_t pairs, double* z) {
  using Try = std::array<uint32_t, 4>;
  alignas(64) double squares[kTileScalars / 2];
  alignas(64) double logs[kTileScalars / 2];
  std::fill_n(squares, RoundUp(pairs, 16), 1);
  std::fill_n(z, 2 * pairs, 0);
  words.Sift<Try>(pairs, [&](const Try& w, size_t j) {
    const double x = z[2 * j + 1] = 2 * LegacyUnit(w[0], w[1]) - 1;
    const double y = z[2 * j] = 2 * LegacyUnit(w[2], w[3]) - 1;
    squares[j] = x * x + y * y;
    // Above 0 and below 1, in one comparison.
    return std::bit_cast<uint64_t>(squares[j]) - 1 < std::bit_cast<uint64_t>(1.0) - 1;
  });
  std::copy_n(squares, RoundUp(pairs, 16), logs);
  math::Logs(logs, pairs);
  for (size_t j = 0; j < pairs; ++j) {
    const double factor = std::sqrt(-2 * logs[j] / squares[j]);
    z[2 * j] *= factor;
    z[2 * j + 1] *= factor;
  }
}

// From a start with no spare.
Source PolarNormals(uint64_t seed, absl::uint128 start, uint64_t count, Affine moments) {
  const auto stream = TwisterWords(seed, {.counter = start});
  const auto draw = [moments](WordReader& words, size_t scalars, std::byte* out) {
    alignas(64) double z[kTileScalars];
    PolarPairs(words, (scalars + 1) / 2, z);
    Scale(z, scalars, moments, DType::kFloat64);
    std::memcpy(out, z, scalars * sizeof(double));
  };
  Source source = MakeShiftingSource(
      {.stream = stream,
       .usage = {.scalar_count = count, .least_bits = 64, .mean_words = 8 / std::numbers::pi},
       .scalar_bytes = sizeof(double),
       .draw = draw});
  source.find_end = [=, find_words = source.find_end](const Cancellation* cancellation) {
    std::optional<Place> end = find_words(cancellation);
    if (!end || count % 2 == 0) return end;
    constexpr uint64_t kTryWords = 4;
    WordReader words(*stream);
    words.Seek((end->counter - start - kTryWords) * sizeof(uint32_t));
    double last[2];
    PolarPairs(words, 1, last);
    end->spare = last[1];
    return end;
  };
  return source;
}

}  // namespace

absl::StatusOr<Source> SingleNormals(ProfileContext& context) {
  TW_RETURN_IF_ERROR(context.Require("mean", 0));
  TW_RETURN_IF_ERROR(context.Require("stddev", 1));
  // It is not scaled, so that -0 stays as it is.
  return FromZiggurat<NormalZiggurat, float>(context, [](float*, size_t) {});
}

absl::StatusOr<Source> DoubleNormals(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const Affine moments, ReadMoments(context, DType::kFloat64));
  return FromZiggurat<NormalZiggurat, double>(
      context, [moments](double* z, size_t count) { Scale(z, count, moments, DType::kFloat64); });
}

absl::StatusOr<Source> LegacyNormals(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const Affine moments, ReadMoments(context, DType::kFloat64));
  TW_ASSIGN_OR_RETURN(const auto stream, OpenWords(context, OutputUse::kWhole));
  const Place start = stream->After(0);
  const uint64_t seed = context.spec.seed;
  if (!start.spare || context.count == 0) {
    Source source = PolarNormals(seed, start.counter, context.count, moments);
    if (context.count == 0) source.find_end = nullptr;
    return source;
  }
  const double first[] = {*start.spare * moments.scale + moments.shift};
  return WithFirstScalar(std::as_bytes(std::span(first)),
                         PolarNormals(seed, start.counter, context.count - 1, moments));
}

}  // namespace tensorwell::internal::profiles::numpy

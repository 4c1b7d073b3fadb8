// The inputs of TFLite's benchmarks and tests: std::mt19937 through libstdc++'s distributions.

#include <algorithm>
#include <bit>
#include <cmath>

#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/engines/mt19937.h"
#include "tensorwell/core/engines/philox.h"
#include "tensorwell/core/engines/sources.h"
#include "tensorwell/core/kernel/output.h"
#include "tensorwell/core/profiles/definition.h"
#include "tensorwell/core/profiles/shifting_draws.h"
#include "tensorwell/core/profiles/values.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles {
namespace {

constexpr uint64_t kWordValues = uint64_t{1} << 32;

// For draws that reject nothing.
absl::StatusOr<Source> FromWords(const ProfileContext& context, size_t words,
                                 Convert<uint32_t> convert) {
  TW_RETURN_IF_ERROR(CheckMt19937Seed(context.spec.seed));
  return MakeSource(GroupRule<Mt19937>{.seed = context.spec.seed,
                                       .position = context.spec.counter_offset,
                                       .scalar_count = context.count,
                                       .scalar_bytes = context.dtype.scalar().size(),
                                       .group_words = words,
                                       .work_per_scalar = 8 * words,
                                       .convert = std::move(convert)});
}

absl::StatusOr<Source> FromTries(const ProfileContext& context, uint64_t least_words,
                                 double mean_words, decltype(ShiftingRule::draw) draw) {
  TW_RETURN_IF_ERROR(CheckMt19937Seed(context.spec.seed));
  const WordUsage usage = {
      .scalar_count = context.count, .least_bits = 32 * least_words, .mean_words = mean_words};
  Source source =
      MakeShiftingSource({.stream = TwisterWords(context.spec.seed, {.counter = context.counter()}),
                          .usage = usage,
                          .scalar_bytes = context.dtype.size(),
                          .draw = std::move(draw)});
  // The next counter is exact where that is cheap, and else the likeliest end if there is one.
  constexpr double kMaxCountedWords = 1 << 18;
  if (static_cast<double>(context.count) * mean_words <= kMaxCountedWords) {
    source.next_counter = source.find_end(nullptr)->counter;
    source.least_next_counter.reset();
  } else if (usage.rejected_words() < 0.5) {
    source.next_counter = context.counter() + usage.least_words();
  }
  return source;
}

// TFLite's default ranges are those of tensorwell's own stream.
void DefaultBounds(ProfileContext& context) {
  if (context.dtype == DType::kBool) return;
  for (const Argument& bound : DefaultDistribution(context.dtype).arguments) {
    if (!context.parameters.Has(bound.name)) context.parameters.Set(bound.name, bound.value);
  }
}

// std::generate_canonical.
template <class W>
W Canonical(const uint32_t* words, size_t i) {
  if constexpr (sizeof(W) == 8) {
    return std::min((words[2 * i + 1] * 0x1p32 + words[2 * i]) * 0x1p-64, 1 - 0x1p-53);
  } else {
    return std::min(static_cast<float>(words[i]) * 0x1p-32F, 1 - 0x1p-24F);
  }
}

template <class W>
absl::StatusOr<Source> Uniform(ProfileContext& context) {
  const DType dtype = context.dtype.scalar();
  DefaultBounds(context);
  if (dtype.size() == 2) {
    TW_RETURN_IF_ERROR(context.Require("low", -0.5));
    TW_RETURN_IF_ERROR(context.Require("high", 0.5));
  }
  TW_ASSIGN_OR_RETURN(const Affine range, ReadFloatRange(context, DType::kFloat32));
  return FromWords(context, kWordsIn<W>, [=](const uint32_t* words, size_t count, std::byte* out) {
    alignas(64) W x[kTileScalars];
    for (size_t i = 0; i < count; ++i) x[i] = Canonical<W>(words, i);
    Scale(x, count, range, kDTypeOf<W>);
    WriteValues(x, count, dtype, out);
  });
}

// std::uniform_int_distribution on [0, span).
class Below {
 public:
  explicit Below(uint64_t span)
      : span_(span),
        wide_(span > kWordValues),
        first_span_(wide_ ? ((span - 1) >> 32) + 1 : span),
        threshold_(kWordValues % first_span_) {}

  uint64_t least_words() const { return wide_ ? 2 : 1; }

  double mean_words() const {
    const double first = 0x1p32 / static_cast<double>(kWordValues - threshold_);
    if (!wide_) return first;
    return (first + 1) * static_cast<double>(first_span_) * 0x1p32 / static_cast<double>(span_);
  }

  template <class Next>
  uint64_t operator()(const Next& next) const {
    while (true) {
      const uint64_t product = next() * first_span_;
      if (Low32(product) < threshold_) continue;
      if (!wide_) return High32(product);
      if (const uint64_t x = Join32(High32(product), next()); x < span_) return x;
    }
  }

 private:
  uint64_t span_;
  bool wide_;            // A second word gives the low half.
  uint64_t first_span_;  // Of the part that the first word gives.
  uint64_t threshold_;
};

absl::StatusOr<Source> Integers(ProfileContext& context) {
  DefaultBounds(context);
  TW_ASSIGN_OR_RETURN(const IntegerRange given, ReadIntegerRange(context));
  // TFLite holds both bounds, inclusive, in floats.
  const auto through_float = [](absl::int128 x) {
    return absl::int128(x < 0 ? static_cast<float>(static_cast<int64_t>(x))
                              : static_cast<float>(static_cast<uint64_t>(x)));
  };
  const IntegerRange range = {through_float(given.low), through_float(given.high - 1) + 1};
  if (range.high - 1 > GreatestInteger(context.dtype)) {
    return context.parameters.Refuse(
        "high", given.high,
        FormatText("TFLite rounds high - 1 to a float32, which %s cannot hold; lower it",
                   context.dtype.name()));
  }
  const Below below(range.span());
  const auto write = [below, offset = range.offset(), bytes = context.dtype.size()](
                         const auto& next, size_t count, std::byte* out) {
    alignas(64) uint64_t x[kTileScalars];
    for (size_t i = 0; i < count; ++i) x[i] = below(next);
    std::fill(x + count, x + RoundUp(count, 16), 0);
    WriteIntegers(x, count, offset, bytes, out);
  };
  if (std::has_single_bit(range.span())) {
    return FromWords(context, below.least_words(),
                     [write](const uint32_t* words, size_t count, std::byte* out) {
                       write([&] { return *words++; }, count, out);
                     });
  }
  return FromTries(context, below.least_words(), below.mean_words(),
                   [write](WordReader& words, size_t count, std::byte* out) {
                     write([&] { return words.Next(); }, count, out);
                   });
}

// std::exponential_distribution<float>.
void Exponentials(const uint32_t* words, size_t count, float rate, float* x) {
  for (size_t i = 0; i < count; ++i) x[i] = 1 - Canonical<float>(words, i);
  math::Logs(x, count);
  for (size_t i = 0; i < count; ++i) x[i] = -x[i] / rate;
}

// A larger word never gives a smaller value, so those that pass are the ones below some limit.
uint64_t CountWordsUpTo(float max, float rate) {
  uint64_t passing = 0;
  for (uint64_t step = kWordValues; step > 0; step /= 2) {
    if (passing + step > kWordValues) continue;
    const uint32_t words[16] = {Low32(passing + step - 1)};
    float x[16];
    Exponentials(words, 16, rate, x);
    if (x[0] <= max) passing += step;
  }
  return passing;
}

absl::StatusOr<Source> Exponential(ProfileContext& context) {
  Arguments& parameters = context.parameters;
  TW_RETURN_IF_ERROR(context.AllowOnly({"rate", "max"}));
  TW_ASSIGN_OR_RETURN(const double rounded_rate, ReadFinite(context, "rate", 1, DType::kFloat32));
  const auto rate = static_cast<float>(rounded_rate);
  if (rate <= 0)
    return parameters.Refuse("rate", *parameters.Exact("rate"), "it must be a positive float32");
  const auto convert = [rate](const uint32_t* words, size_t count, std::byte* out) {
    alignas(64) float x[kTileScalars];
    Exponentials(words, count, rate, x);
    WriteValues(x, count, DType::kFloat32, out);
  };
  if (!parameters.Has("max")) return FromWords(context, 1, convert);

  TW_ASSIGN_OR_RETURN(const double max, parameters.Real("max"));
  const uint64_t passing = CountWordsUpTo(static_cast<float>(max), rate);
  if (passing == kWordValues) return FromWords(context, 1, convert);
  if (passing < kWordValues >> 16) {
    return parameters.Refuse(
        "max", max, "profile tflite needs at least one draw in 65536 to fall below it; raise it");
  }
  return FromTries(context, 1, 0x1p32 / static_cast<double>(passing),
                   [=](WordReader& words, size_t count, std::byte* out) {
                     alignas(64) uint32_t kept[kTileScalars] = {};
                     words.Sift<uint32_t>(count, [&](uint32_t word, size_t i) {
                       return (kept[i] = word) < passing;
                     });
                     convert(kept, RoundUp(count, 16), out);
                   });
}

constexpr Case kCases[] = {
    {"uniform", kUpToSingle | kComplex64, Uniform<float>},
    {"uniform", kDouble, Uniform<double>},
    {"uniform", kBool | kIntegers, Integers},
    {"exponential", kSingle, Exponential},
};

}  // namespace

constinit const Cases kTfLite = kCases;

}  // namespace tensorwell::internal::profiles

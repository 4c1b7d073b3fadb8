// The inputs of TFLite's benchmarks and tests: std::mt19937 through libstdc++'s distributions.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "tensorwell/core/engines/philox.h"
#include "tensorwell/core/engines/sources.h"
#include "tensorwell/core/profiles/definition.h"
#include "tensorwell/core/profiles/rejection.h"
#include "tensorwell/core/profiles/values.h"
#include "tensorwell/core/samplers/distributions.h"
#include "tensorwell/core/samplers/output.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles {
namespace {

constexpr uint64_t kWordValues = uint64_t{1} << 32;

// For recipes that reject nothing.
absl::StatusOr<Source> FromWords(const Request& request, size_t words, Convert<uint32_t> convert) {
  TW_RETURN_IF_ERROR(CheckMt19937Seed(request.spec.seed));
  return MakeSource(GroupRecipe<Mt19937>{.seed = request.spec.seed,
                                         .position = request.spec.counter_offset,
                                         .scalar_count = request.count,
                                         .scalar_bytes = request.dtype.scalar().size(),
                                         .group_words = words,
                                         .work_per_scalar = 8 * words,
                                         .convert = std::move(convert)});
}

absl::StatusOr<Source> FromTries(const Request& request, uint64_t least_words, double mean_words,
                                 decltype(RejectionRecipe::draw) draw) {
  TW_RETURN_IF_ERROR(CheckMt19937Seed(request.spec.seed));
  return MakeRejectionSource({.seed = request.spec.seed,
                              .offset = request.spec.counter_offset,
                              .scalar_count = request.count,
                              .scalar_bytes = request.dtype.size(),
                              .least_words = least_words,
                              .mean_words = mean_words,
                              .draw = std::move(draw)});
}

// TFLite's default ranges are those of tensorwell's own stream.
void DefaultBounds(Request& request) {
  if (request.dtype == DType::kBool) return;
  for (const Argument& bound : DefaultDistribution(request.dtype).arguments) {
    if (!request.parameters.Has(bound.name)) request.parameters.Set(bound.name, bound.value);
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
absl::StatusOr<Source> Uniform(Request& request) {
  const DType dtype = request.dtype.scalar();
  DefaultBounds(request);
  if (dtype.size() == 2) {
    TW_RETURN_IF_ERROR(request.Require("low", -0.5));
    TW_RETURN_IF_ERROR(request.Require("high", 0.5));
  }
  TW_ASSIGN_OR_RETURN(const Affine range, ReadFloatRange(request, DType::kFloat32));
  return FromWords(request, kWordsIn<W>, [=](const uint32_t* words, size_t count, std::byte* out) {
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

absl::StatusOr<Source> Integers(Request& request) {
  DefaultBounds(request);
  TW_ASSIGN_OR_RETURN(const IntegerRange given, ReadIntegerRange(request));
  // TFLite holds both bounds, inclusive, in floats.
  const auto through_float = [](absl::int128 x) {
    return absl::int128(x < 0 ? static_cast<float>(static_cast<int64_t>(x))
                              : static_cast<float>(static_cast<uint64_t>(x)));
  };
  const IntegerRange range = {through_float(given.low), through_float(given.high - 1) + 1};
  if (range.high - 1 > GreatestInteger(request.dtype)) {
    return request.parameters.Refuse(
        "high", given.high,
        absl::StrFormat("TFLite rounds high - 1 to a float32, which %s cannot hold; lower it",
                        request.dtype.name()));
  }
  const Below below(range.span());
  const auto write = [below, offset = range.offset(), bytes = request.dtype.size()](
                         const auto& next, size_t count, std::byte* out) {
    alignas(64) uint64_t x[kTileScalars];
    for (size_t i = 0; i < count; ++i) x[i] = below(next);
    std::fill(x + count, x + RoundUp(count, 16), 0);
    WriteIntegers(x, count, offset, bytes, out);
  };
  if (std::has_single_bit(range.span())) {
    return FromWords(request, below.least_words(),
                     [write](const uint32_t* words, size_t count, std::byte* out) {
                       write([&] { return *words++; }, count, out);
                     });
  }
  return FromTries(request, below.least_words(), below.mean_words(),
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

absl::StatusOr<Source> Exponential(Request& request) {
  Arguments& parameters = request.parameters;
  for (const std::string_view name : {"percentile", "value"}) {
    if (parameters.Has(name)) {
      return Invalid("exponential: profile tflite has no %s; it has rate and max", name);
    }
  }
  TW_ASSIGN_OR_RETURN(const double rounded_rate, ReadFinite(request, "rate", 1, DType::kFloat32));
  const auto rate = static_cast<float>(rounded_rate);
  if (rate <= 0)
    return parameters.Refuse("rate", *parameters.Exact("rate"), "it must be a positive float32");
  const auto convert = [rate](const uint32_t* words, size_t count, std::byte* out) {
    alignas(64) float x[kTileScalars];
    Exponentials(words, count, rate, x);
    WriteValues(x, count, DType::kFloat32, out);
  };
  if (!parameters.Has("max")) return FromWords(request, 1, convert);

  TW_ASSIGN_OR_RETURN(const double max, parameters.Real("max"));
  const uint64_t passing = CountWordsUpTo(static_cast<float>(max), rate);
  if (passing == kWordValues) return FromWords(request, 1, convert);
  if (passing < kWordValues >> 16) {
    return parameters.Refuse(
        "max", max, "profile tflite needs at least one draw in 65536 to fall below it; raise it");
  }
  return FromTries(request, 1, 0x1p32 / static_cast<double>(passing),
                   [=](WordReader& words, size_t count, std::byte* out) {
                     alignas(64) uint32_t kept[kTileScalars] = {};
                     for (size_t i = 0; i < count; i += kept[i] < passing ? 1 : 0) {
                       kept[i] = words.Next();
                     }
                     convert(kept, RoundUp(count, 16), out);
                   });
}

constexpr Recipe kRecipes[] = {
    {"uniform", kUpToSingle | SetOf({DType::kComplex64}), Uniform<float>},
    {"uniform", kDouble, Uniform<double>},
    {"uniform", kBool | kIntegers, Integers},
    {"exponential", kSingle, Exponential},
};

}  // namespace

constinit const Definition kTfLite = {
    .signature = {"tflite",
                  {},
                  "TFLite's test inputs, going by libstdc++ 12; exact, but exponential is close"},
    .engine = Engine::kMt19937,
    .start = Start::kOffset,
    .recipes = kRecipes};

}  // namespace tensorwell::internal::profiles

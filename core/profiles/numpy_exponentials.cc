// NumPy's exponentials: a ziggurat, and the legacy generator's logarithm of a uniform.

#include <algorithm>
#include <cmath>
#include <limits>

#include "tensorwell/core/kernel/math.h"
#include "tensorwell/core/profiles/numpy.h"
#include "tensorwell/core/profiles/ziggurat.h"
#include "tensorwell/core/profiles/ziggurat_edges.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles::numpy {
namespace {

template <class W>
class ExponentialZiggurat {
 public:
  static constexpr double kMeanPieces = 1.04;

  using Word = typename ZigguratLayers<W>::Word;

  bool TryInside(Word word, W& x) const {
    x = layers_.Along(LayerOf(word), word >> kSizeShift);
    return layers_.IsInside(LayerOf(word), word >> kSizeShift);
  }

  W operator()(WordReader& words) const {
    for (W x = 0;;) {
      const Word word = words.Next<Word>();
      if (TryInside(word, x)) return x;
      const size_t layer = LayerOf(word);
      if (layer == 0) return Tail(words);
      if (IsUnderCurve(layer, x, layers_.DrawHeight(layer, words))) return x;
    }
  }

 private:
  static constexpr int kSizeShift = sizeof(W) == 8 ? 11 : 9;
  static constexpr Word kSizes = (std::numeric_limits<Word>::max() >> kSizeShift) + 1;

  static size_t LayerOf(Word word) { return (word >> (kSizeShift - 8)) % kZigguratLayers; }
  static double Height(double x) { return math::Exp(-x); }

  // From the layer's outer corner, the curve rises by e^g over a gap g below 1. That lies between
  // 1 + g and 1 + g + g^2, which mostly settles it.
  bool IsUnderCurve(size_t layer, W x, W height) const {
    constexpr double kRounding = 1e-5;
    const double gap = kExponentialEdges[layer] - x;
    const double corner = layers_.height(layer);
    if (height < corner * (1 - kRounding + gap)) return true;
    if (height > corner * (1 + kRounding + gap + gap * gap)) return false;
    return height < static_cast<W>(Height(x));
  }

  // NumPy's float32 tables are written with nine decimal digits, which moves four of the entries.
  static W Narrow(double x) {
    if (sizeof(W) == 8) return static_cast<W>(x);
    double power = 1;
    while (x * power < 1e8) power *= 10;
    return static_cast<W>(std::round(x * power) / power);
  }

  static W Tail(WordReader& words) {
    alignas(64) W logs[16];
    std::ranges::fill(logs, 1);
    logs[0] -= Unit(words.Next<Word>());
    math::Logs(logs, 1);
    return static_cast<W>(kExponentialEdges[kZigguratLayers - 1]) - logs[0];
  }

  ZigguratLayers<W> layers_{kExponentialEdges, kSizes, Height, Narrow};
};

// NumPy multiplies by its scale. Not every float64 is 1 / rate for some rate, so it takes either.
absl::StatusOr<double> ReadScale(ProfileContext& context) {
  Arguments& parameters = context.parameters;
  TW_RETURN_IF_ERROR(context.AllowOnly({"rate", "scale"}));
  if (!parameters.Has("scale")) return ReadMeanFromRate(context);
  if (parameters.Has("rate")) {
    return Invalid("exponential: scale stands for rate; give one or the other, not both");
  }
  TW_ASSIGN_OR_RETURN(const double scale, parameters.Real("scale"));
  if (std::isfinite(scale) && !std::signbit(scale)) return scale;
  return parameters.Refuse("scale", scale, "it must be finite, and not negative");
}

}  // namespace

absl::StatusOr<Source> SingleExponentials(ProfileContext& context) {
  TW_RETURN_IF_ERROR(ReadScale(context).status());
  TW_RETURN_IF_ERROR(context.Require(context.parameters.Has("scale") ? "scale" : "rate", 1));
  return FromZiggurat<ExponentialZiggurat, float>(context, [](float*, size_t) {});
}

absl::StatusOr<Source> DoubleExponentials(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const double scale, ReadScale(context));
  return FromZiggurat<ExponentialZiggurat, double>(context, [scale](double* z, size_t count) {
    for (size_t i = 0; i < count; ++i) z[i] *= scale;
  });
}

absl::StatusOr<Source> LegacyExponentials(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const double scale, ReadScale(context));
  const auto convert = [scale](double* u, size_t count, std::byte* out) {
    for (size_t i = 0; i < count; ++i) u[i] = 1 - u[i];
    math::Logs(u, count);
    for (size_t i = 0; i < count; ++i) u[i] *= -scale;
    WriteValues(u, count, DType::kFloat64, out);
  };
  return FromUnits(context, {.work_per_scalar = 8, .convert = convert});
}

}  // namespace tensorwell::internal::profiles::numpy

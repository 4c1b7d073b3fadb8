#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "absl/status/statusor.h"
#include "tensorwell/core/engines/mt19937.h"
#include "tensorwell/core/engines/philox.h"
#include "tensorwell/core/engines/sources.h"
#include "tensorwell/core/profiles/definition.h"
#include "tensorwell/core/profiles/values.h"

// What the files of `torch` and `torch-cuda` share. A complex tensor is drawn as its parts.
namespace tensorwell::internal::profiles::torch {

// The integers that all of PyTorch's operators take.
inline constexpr DTypeSet kCommonIntegers = (kIntegers & ~kUnsigned) | SetOf({DType::kUint8});

// From this span on, an integer takes two words.
inline constexpr uint64_t kWideSpan = 1 << 28;

// Element i of a stream of 32-bit or 64-bit draws.
template <size_t kWords>
auto Draw(const uint32_t* words, size_t i) {
  if constexpr (kWords == 2) {
    return Join32(words[2 * i], words[2 * i + 1]);
  } else {
    return words[i];
  }
}

// `uniform_`'s arithmetic, and its bounds as values of the dtype.
struct FloatBounds {
  Affine range = {.scale = 1, .shift = 0};
  double low = 0;
  double high = 1;
};
absl::StatusOr<FloatBounds> ReadFloatBounds(ProfileContext& context, DType precision);

// Takes uniforms to those bounds. One that rounds to `high` becomes `low`.
template <class W>
void WriteUniforms(W* x, size_t count, const FloatBounds& bounds, DType dtype, std::byte* out) {
  ScaleFused(x, count, bounds.range);
  RoundValues(x, count, dtype);
  const auto low = static_cast<W>(bounds.low);
  const auto high = static_cast<W>(bounds.high);
  std::transform(x, x + count, x, [=](W value) { return value == high ? low : value; });
  WriteValues(x, count, dtype, out);
}

// Those of each part of a complex number, which share its variance.
absl::StatusOr<Affine> ReadPartMoments(ProfileContext& context, DType precision);

// `random_`'s. All of int64 has the span 0, and is the draw itself.
struct Remainders {
  uint64_t span;
  uint64_t offset;

  bool wide() const { return span == 0 || span >= kWideSpan; }
  // From one word each, or two if wide.
  void Write(const uint32_t* words, size_t count, size_t bytes, std::byte* out) const;
};
absl::StatusOr<Remainders> ReadRemainders(ProfileContext& context);

// The rest is of the CPU's generator.

// One call that fills a tensor.
struct Fill {
  uint64_t seed;
  Place start;
  uint64_t count;  // Of scalars.
  DType dtype;     // Of one.

  GroupRule<Mt19937> Groups(size_t group_scalars, size_t scalar_words, uint64_t work,
                            Convert<uint32_t> convert) const;

  // The same call again, after `source`, which must need no pass to find its end.
  Fill After(const Source& source) const;
};
absl::StatusOr<Fill> ReadFill(ProfileContext& context);

template <class W>
W Unit(const uint32_t* words, size_t i) {
  return LowFraction<W>(Draw<kWordsIn<W>>(words, i), std::numeric_limits<W>::digits);
}

// In the precision that a tensor of this size and dtype has them.
absl::StatusOr<Affine> ReadNormalMoments(ProfileContext& context);

Source Uniforms(const Fill& fill, const FloatBounds& bounds);
Source Normals(const Fill& fill, Affine moments);
Source Exponentials(const Fill& fill, double mean);

absl::StatusOr<Source> Bernoulli(ProfileContext& context);
absl::StatusOr<Source> Multinomial(ProfileContext& context);
absl::StatusOr<Source> TruncatedNormal(ProfileContext& context);

}  // namespace tensorwell::internal::profiles::torch

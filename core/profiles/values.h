#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numbers>
#include <string_view>

#include "absl/numeric/int128.h"
#include "absl/status/statusor.h"
#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/kernel/array_math.h"
#include "tensorwell/core/kernel/output.h"
#include "tensorwell/core/kernel/source.h"
#include "tensorwell/core/profiles/definition.h"

// The parameters and the arithmetic that frameworks have in common. W is the working type: double
// for float64, and otherwise float. Arrays hold a multiple of 16 values, up to kTileScalars.
namespace tensorwell::internal::profiles {

inline constexpr double kTwoPi = 2 * std::numbers::pi;

template <class W>
inline constexpr DType kDTypeOf = sizeof(W) == 8 ? DType::kFloat64 : DType::kFloat32;

// How many 32-bit words a uniform of the working type usually takes.
template <class W>
inline constexpr size_t kWordsIn = sizeof(W) / sizeof(uint32_t);

// The frameworks take a Python float to a 16-bit float by way of float32, and so round twice.
double Converted(double value, DType dtype);

// A parameter, rounded to `precision`. Refuses one that is then not finite, there or in the dtype.
absl::StatusOr<double> ReadFinite(ProfileContext& context, std::string_view name, double fallback,
                                  DType precision);

// The map x * scale + shift, with both rounded to some precision.
struct Affine {
  double scale;
  double shift;
};

// `uniform`'s high - low and low, and `normal`'s stddev and mean.
absl::StatusOr<Affine> ReadFloatRange(ProfileContext& context, DType precision);
absl::StatusOr<Affine> ReadMoments(ProfileContext& context, DType precision);

// The reciprocal of `exponential`'s rate, in float64.
absl::StatusOr<double> ReadMeanFromRate(ProfileContext& context);

// `bernoulli`'s p, or the value of it that `name` names.
absl::StatusOr<double> ReadProbability(ProfileContext& context);
absl::Status CheckProbability(const ProfileContext& context, std::string_view name, double p);

// `uniform`'s bounds for bool or an integer dtype. A bound left out is the dtype's own.
struct IntegerRange {
  absl::int128 low;
  absl::int128 high;

  uint64_t span() const { return static_cast<uint64_t>(high - low); }  // 0 stands for 2^64.
  uint64_t offset() const { return static_cast<uint64_t>(low); }
};
absl::StatusOr<IntegerRange> ReadIntegerRange(ProfileContext& context);

// The low `bits` bits of `word`, as a fraction in [0, 1). W must hold them all.
template <class W, class Word>
W LowFraction(Word word, int bits) {
  const Word unit = Word{1} << bits;
  // Signed conversions are the fast ones.
  return static_cast<W>(static_cast<std::make_signed_t<Word>>(word & (unit - 1))) *
         (1 / static_cast<W>(unit));
}

// Rounds to the dtype's values, where those are fewer than W's.
inline void RoundValues(float* x, size_t count, DType dtype) {
  if (dtype.size() == 2) math::RoundToHalf(x, count, dtype);
}
inline void RoundValues(double*, size_t, DType) {}

// x * scale + shift, with the product rounded to the dtype.
template <class W>
void Scale(W* x, size_t count, Affine affine, DType dtype) {
  for (size_t i = 0; i < count; ++i) x[i] *= static_cast<W>(affine.scale);
  RoundValues(x, count, dtype);
  for (size_t i = 0; i < count; ++i) x[i] += static_cast<W>(affine.shift);
}

template <class W>
void ScaleFused(W* x, size_t count, Affine affine) {
  math::FusedMultiplyAdd(x, count, static_cast<W>(affine.scale), static_cast<W>(affine.shift));
}

// Rounds to the dtype and writes. As in the frameworks, a value too large for it becomes infinite.
// This may change `x`.
void WriteValues(float* x, size_t count, DType dtype, std::byte* out);
inline void WriteValues(const double* x, size_t count, DType, std::byte* out) {
  std::memcpy(out, x, count * sizeof(double));
}

// Undoes that for finite values.
void ReadValues(const std::byte* values, size_t count, DType dtype, float* x);
inline void ReadValues(const std::byte* values, size_t count, DType, double* x) {
  std::memcpy(x, values, count * sizeof(double));
}

// Writes the dtype's 1 where `is_one(i)`, and else its 0.
template <class IsOne>
void WriteFlags(size_t count, DType dtype, const IsOne& is_one, std::byte* out) {
  const uint64_t one = dtype.is_real_float() ? EncodeFloat(1, dtype) : 1;
  alignas(64) uint64_t x[kTileScalars];
  for (size_t i = 0; i < count; ++i) x[i] = one * static_cast<uint64_t>(is_one(i));
  WriteIntegers(x, count, 0, dtype.size(), out);
}

// The Box-Muller transform of up to a tile's pairs. Fill `radius` with uniforms in (0, 1] and
// `angle` with radians; then pair j is radius[j] times sine[j] and cosine[j].
template <class W>
struct Pairs {
  void Transform(size_t count) {
    math::Radii(radius, count);
    math::SinCos(angle, count, sine, cosine);
  }

  alignas(64) W radius[kTileScalars / 2];
  alignas(64) W angle[kTileScalars / 2];
  alignas(64) W sine[kTileScalars / 2];
  alignas(64) W cosine[kTileScalars / 2];
};

}  // namespace tensorwell::internal::profiles

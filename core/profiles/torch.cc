// PyTorch's CPU generator, with the AVX2 kernels.

#include "tensorwell/core/profiles/torch.h"

#include <cmath>
#include <numbers>

#include "tensorwell/core/profiles/spare_first.h"
#include "tensorwell/core/profiles/whole_shuffle.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles {
namespace torch {
namespace {

// Normals are made this many at a time, unless the tensor has fewer.
constexpr size_t kChunk = 16;

DType WorkingType(DType dtype) {
  return dtype.scalar().size() == 8 ? DType::kFloat64 : DType::kFloat32;
}

Seekable<Mt19937> EngineAt(uint64_t seed, absl::uint128 position) {
  Seekable<Mt19937> engine(seed);
  engine.Seek(position);
  return engine;
}

template <class W>
Source UniformsOf(const Fill& fill, const FloatBounds& bounds) {
  const auto convert = [=, dtype = fill.dtype](const uint32_t* words, size_t count,
                                               std::byte* out) {
    alignas(64) W x[kTileScalars];
    for (size_t i = 0; i < count; ++i) x[i] = Unit<W>(words, i);
    WriteUniforms(x, count, bounds, dtype, out);
  };
  return MakeSource(fill.Groups(1, kWordsIn<W>, 4, convert));
}

template <size_t kWords>
void WriteRemainders(const Remainders& range, const uint32_t* words, size_t count, size_t bytes,
                     std::byte* out) {
  using Unsigned = decltype(Draw<kWords>(words, 0));
  const auto span = static_cast<Unsigned>(range.span);
  alignas(64) Unsigned x[kTileScalars];
  for (size_t i = 0; i < count; ++i) x[i] = Draw<kWords>(words, i);
  if (span != 0) math::Remainders(x, count, span);
  WriteIntegers(x, count, range.offset, bytes, out);
}

// Rounds to the working type, and then to the dtype.
void WriteDoubles(const double* values, size_t count, DType dtype, std::byte* out) {
  if (dtype == DType::kFloat64) return WriteValues(values, count, dtype, out);
  alignas(64) float x[kTileScalars];
  for (size_t i = 0; i < count; ++i) x[i] = static_cast<float>(values[i]);
  WriteValues(x, count, dtype, out);
}

void StandardPairs(const uint32_t* words, size_t count, double* z) {
  Pairs<double> pairs;
  for (size_t j = 0; j < count / 2; ++j) {
    pairs.angle[j] = kTwoPi * Unit<double>(words, 2 * j);
    pairs.radius[j] = 1 - Unit<double>(words, 2 * j + 1);
  }
  pairs.Transform(count / 2);
  for (size_t i = 0; i < count; ++i) {
    z[i] = pairs.radius[i / 2] * (i % 2 == 0 ? pairs.cosine : pairs.sine)[i / 2];
  }
}

// A tensor of fewer than kChunk elements is made a pair at a time, in float64. It starts with the
// spare, and an odd one out is the next.
Source FewNormals(Fill fill, Affine moments) {
  const auto write = [moments, dtype = fill.dtype](double* z, size_t count, std::byte* out) {
    Scale(z, count, moments, DType::kFloat64);
    WriteDoubles(z, count, dtype, out);
  };
  const auto convert = [write](const uint32_t* words, size_t count, std::byte* out) {
    alignas(64) double z[kTileScalars];
    StandardPairs(words, count, z);
    write(z, count, out);
  };
  if (fill.count == 0) return MakeSource(fill.Groups(2, 2, 10, convert));
  if (fill.start.spare) --fill.count;
  Source source = MakeSource(fill.Groups(2, 2, 10, convert));
  source.find_end = [fill, end = source.next_counter](const Cancellation*) {
    if (fill.count % 2 == 0) return Place{.counter = end};
    constexpr size_t kPairWords = 4;
    uint32_t words[2 * kChunk];
    EngineAt(fill.seed, end - kPairWords).Generate(words);
    alignas(64) double z[kChunk];
    StandardPairs(words, kChunk, z);
    return Place{.counter = end, .spare = z[1]};
  };
  if (!fill.start.spare) return source;
  alignas(64) double z[kChunk] = {*fill.start.spare};
  alignas(64) std::byte first[sizeof(z)];
  write(z, kChunk, first);
  return WithFirstScalar({first, fill.dtype.size()}, std::move(source));
}

template <class W>
Source ChunkedNormals(const Fill& fill, Affine moments) {
  const DType dtype = fill.dtype;
  const auto convert = [=](const uint32_t* words, size_t count, std::byte* out) {
    // Element j of a chunk pairs with element j + kHalf.
    constexpr size_t kHalf = kChunk / 2;
    Pairs<W> pairs;
    for (size_t pair = 0; pair < count / 2; pair += kHalf) {
      for (size_t j = 0; j < kHalf; ++j) {
        pairs.radius[pair + j] = 1 - Unit<W>(words, 2 * pair + j);
        pairs.angle[pair + j] = static_cast<W>(kTwoPi) * Unit<W>(words, 2 * pair + j + kHalf);
      }
    }
    pairs.Transform(count / 2);
    alignas(64) W z[kTileScalars];
    for (size_t pair = 0; pair < count / 2; pair += kHalf) {
      for (size_t j = 0; j < kHalf; ++j) {
        z[2 * pair + j] = pairs.radius[pair + j] * pairs.cosine[pair + j];
        z[2 * pair + j + kHalf] = pairs.radius[pair + j] * pairs.sine[pair + j];
      }
    }
    ScaleFused(z, count, moments);
    WriteValues(z, count, dtype, out);
  };
  GroupRule<Mt19937> rule = fill.Groups(kChunk, kWordsIn<W>, 10, convert);
  if (const uint64_t left_over = fill.count % kChunk; left_over != 0) {
    // One more chunk replaces the last elements. float32 and float64 have by then drawn a uniform
    // for every element, and the 16-bit floats only for whole chunks.
    const uint64_t drawn = fill.count - (dtype.size() == 2 ? left_over : 0);
    rule.restart = {{fill.count - kChunk, rule.position + absl::uint128(drawn) * kWordsIn<W>}};
  }
  return MakeSource(std::move(rule));
}

absl::StatusOr<Source> Uniform(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const Fill fill, ReadFill(context));
  TW_ASSIGN_OR_RETURN(const FloatBounds bounds, ReadFloatBounds(context, WorkingType(fill.dtype)));
  return Uniforms(fill, bounds);
}

absl::StatusOr<Source> Integers(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const Fill fill, ReadFill(context));
  TW_ASSIGN_OR_RETURN(const Remainders range, ReadRemainders(context));
  const auto convert = [=, bytes = fill.dtype.size()](const uint32_t* words, size_t count,
                                                      std::byte* out) {
    range.Write(words, count, bytes, out);
  };
  return MakeSource(fill.Groups(1, range.wide() ? 2 : 1, 10, convert));
}

absl::StatusOr<Source> Normal(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const Fill fill, ReadFill(context));
  TW_ASSIGN_OR_RETURN(const Affine moments, ReadNormalMoments(context));
  return Normals(fill, moments);
}

absl::StatusOr<Source> Exponential(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const Fill fill, ReadFill(context));
  TW_RETURN_IF_ERROR(context.AllowOnly({"rate"}));
  TW_ASSIGN_OR_RETURN(const double mean, ReadMeanFromRate(context));
  return Exponentials(fill, mean);
}

absl::StatusOr<Source> Permutation(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const Fill fill, ReadFill(context));
  const uint64_t n = fill.count;
  const absl::uint128 start = fill.start.counter;
  // From here on a 32-bit remainder would be too biased, and PyTorch shuffles inside out.
  const bool wide = n >= UINT32_MAX / 20;
  const auto shuffle = [=, seed = fill.seed](std::span<uint32_t> order,
                                             const Cancellation* cancellation) {
    if (wide) {
      return SwapInTurn<2>(EngineAt(seed, start), order, n, cancellation,
                           [](size_t i, const uint32_t* words) {
                             return std::pair<size_t, size_t>(i, Draw<2>(words, 0) % (i + 1));
                           });
    }
    return SwapInTurn<1>(
        EngineAt(seed, start), order, n - 1, cancellation, [n](size_t i, const uint32_t* word) {
          return std::pair<size_t, size_t>(i, i + *word % static_cast<uint32_t>(n - i));
        });
  };
  return CompilePermutation(context,
                            {.work_per_element = 60,
                             .start_work = Seekable<Mt19937>::SeekWork(1, start),
                             .next_counter = start + (wide ? 2 * n : std::max<uint64_t>(n, 1) - 1),
                             .shuffle = shuffle});
}

constexpr Case kCases[] = {
    {"uniform", kFloats | kComplex64 | kComplex128, Uniform},
    {"uniform", kBool | kIntegers, Integers},
    {"normal", kFloats | kComplex64 | kComplex128, Normal},
    {"truncated_normal", kFloats, TruncatedNormal},
    {"exponential", kFloats, Exponential},
    {"bernoulli", kBool | kCommonIntegers | kFloats, Bernoulli},
    {"categorical", SetOf({DType::kInt64}), Multinomial},
    {"permutation", kCommonIntegers | kFloats, Permutation},
};

}  // namespace

absl::StatusOr<FloatBounds> ReadFloatBounds(ProfileContext& context, DType precision) {
  TW_ASSIGN_OR_RETURN(const Affine range, ReadFloatRange(context, precision));
  TW_ASSIGN_OR_RETURN(const double high, ReadFinite(context, "high", 1, precision));
  const DType dtype = context.dtype.scalar();
  return FloatBounds{range, RoundToDType(range.shift, dtype), RoundToDType(high, dtype)};
}

absl::StatusOr<Affine> ReadPartMoments(ProfileContext& context, DType precision) {
  TW_ASSIGN_OR_RETURN(Affine moments, ReadMoments(context, precision));
  if (!context.dtype.is_complex()) return moments;
  TW_ASSIGN_OR_RETURN(const double stddev, context.parameters.Real("stddev"));
  moments.scale = Converted(stddev / std::numbers::sqrt2, precision);
  return moments;
}

absl::StatusOr<Affine> ReadNormalMoments(ProfileContext& context) {
  return ReadPartMoments(context,
                         context.count < kChunk ? DType::kFloat64 : WorkingType(context.dtype));
}

void Remainders::Write(const uint32_t* words, size_t count, size_t bytes, std::byte* out) const {
  (wide() ? WriteRemainders<2> : WriteRemainders<1>)(*this, words, count, bytes, out);
}

absl::StatusOr<Remainders> ReadRemainders(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const IntegerRange range, ReadIntegerRange(context));
  if (range.high - 1 > INT64_MAX) {
    return context.parameters.Refuse("high", range.high, "PyTorch draws only below 2^63; lower it");
  }
  return Remainders{range.span(), range.span() == 0 ? 0 : range.offset()};
}

GroupRule<Mt19937> Fill::Groups(size_t group_scalars, size_t scalar_words, uint64_t work,
                                Convert<uint32_t> convert) const {
  return {.seed = seed,
          .position = start.counter,
          .scalar_count = count,
          .scalar_bytes = dtype.size(),
          .group_scalars = group_scalars,
          .group_words = group_scalars * scalar_words,
          .work_per_scalar = work * scalar_words,
          .convert = std::move(convert)};
}

Fill Fill::After(const Source& source) const {
  const Place end = source.find_end ? *source.find_end(nullptr)
                                    : Place{.counter = source.next_counter, .spare = start.spare};
  return {seed, end, count, dtype};
}

absl::StatusOr<Fill> ReadFill(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const Place start, context.StartWithSpareNormal());
  return Fill{context.spec.seed, start, context.count, context.dtype.scalar()};
}

Source Uniforms(const Fill& fill, const FloatBounds& bounds) {
  return (fill.dtype == DType::kFloat64 ? UniformsOf<double> : UniformsOf<float>)(fill, bounds);
}

Source Normals(const Fill& fill, Affine moments) {
  if (fill.count < kChunk) return FewNormals(fill, moments);
  return (fill.dtype == DType::kFloat64 ? ChunkedNormals<double> : ChunkedNormals<float>)(fill,
                                                                                          moments);
}

Source Exponentials(const Fill& fill, double mean) {
  const auto convert = [mean, dtype = fill.dtype](const uint32_t* words, size_t count,
                                                  std::byte* out) {
    alignas(64) double x[kTileScalars];
    for (size_t i = 0; i < count; ++i) x[i] = 1 - Unit<double>(words, i);
    math::Logs(x, count);
    for (size_t i = 0; i < count; ++i) x[i] = mean * (0 - x[i]);
    WriteDoubles(x, count, dtype, out);
  };
  return MakeSource(fill.Groups(1, 2, 8, convert));
}

}  // namespace torch

constinit const Cases kTorch = torch::kCases;

}  // namespace tensorwell::internal::profiles

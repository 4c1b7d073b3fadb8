// PyTorch's CPU generator, at its first draw after torch.manual_seed, with the AVX2 kernels.

#include <algorithm>
#include <limits>

#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/engines/mt19937.h"
#include "tensorwell/core/engines/philox.h"
#include "tensorwell/core/engines/sources.h"
#include "tensorwell/core/kernel/output.h"
#include "tensorwell/core/profiles/definition.h"
#include "tensorwell/core/profiles/values.h"
#include "tensorwell/core/profiles/whole_shuffle.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles {
namespace {

// Normals are made this many at a time, unless the tensor has fewer.
constexpr size_t kChunk = 16;

// Element i of a stream of 32-bit or 64-bit draws.
template <size_t kWords>
auto Draw(const uint32_t* words, size_t i) {
  if constexpr (kWords == 2) {
    return Join32(words[2 * i], words[2 * i + 1]);
  } else {
    return words[i];
  }
}

template <class W>
W Unit(const uint32_t* words, size_t i) {
  return LowFraction<W>(Draw<kWordsIn<W>>(words, i), std::numeric_limits<W>::digits);
}

GroupRule<Mt19937> Groups(const ProfileContext& context, size_t group_scalars, size_t scalar_words,
                          uint64_t work, Convert<uint32_t> convert) {
  return {.seed = context.spec.seed,
          .scalar_count = context.count,
          .scalar_bytes = context.dtype.size(),
          .group_scalars = group_scalars,
          .group_words = group_scalars * scalar_words,
          .work_per_scalar = work * scalar_words,
          .convert = std::move(convert)};
}

template <class W>
absl::StatusOr<Source> Uniform(ProfileContext& context) {
  const DType dtype = context.dtype;
  TW_ASSIGN_OR_RETURN(const Affine range, ReadFloatRange(context, kDTypeOf<W>));
  TW_ASSIGN_OR_RETURN(const double given_high, ReadFinite(context, "high", 1, kDTypeOf<W>));
  const auto low = static_cast<W>(RoundToDType(range.shift, dtype));
  const auto high = static_cast<W>(RoundToDType(given_high, dtype));
  const auto convert = [=](const uint32_t* words, size_t count, std::byte* out) {
    alignas(64) W x[kTileScalars];
    for (size_t i = 0; i < count; ++i) x[i] = Unit<W>(words, i);
    ScaleFused(x, count, range);
    RoundValues(x, count, dtype);
    std::transform(x, x + count, x, [=](W value) { return value == high ? low : value; });
    WriteValues(x, count, dtype, out);
  };
  return MakeSource(Groups(context, 1, kWordsIn<W>, 4, convert));
}

template <size_t kWords>
Source Remainders(const ProfileContext& context, uint64_t span, uint64_t offset) {
  const auto convert = [=, bytes = context.dtype.size()](const uint32_t* words, size_t count,
                                                         std::byte* out) {
    using Unsigned = decltype(Draw<kWords>(words, 0));
    alignas(64) Unsigned x[kTileScalars];
    for (size_t i = 0; i < count; ++i) {
      const Unsigned draw = Draw<kWords>(words, i);
      x[i] = span == 0 ? draw : draw % static_cast<Unsigned>(span);
    }
    WriteIntegers(x, count, offset, bytes, out);
  };
  return MakeSource(Groups(context, 1, kWords, 10, convert));
}

absl::StatusOr<Source> Integers(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const IntegerRange range, ReadIntegerRange(context));
  if (range.high - 1 > INT64_MAX) {
    return context.parameters.Refuse("high", range.high, "PyTorch draws only below 2^63; lower it");
  }
  // All of int64, which random_(-2**63, None) asks for, is the draw itself.
  if (range.span() == 0) return Remainders<2>(context, 0, 0);
  return range.span() < (1 << 28) ? Remainders<1>(context, range.span(), range.offset())
                                  : Remainders<2>(context, range.span(), range.offset());
}

// A tensor of fewer than kChunk elements is made a pair at a time, in float64.
template <class W>
absl::StatusOr<Source> FewNormals(ProfileContext& context) {
  const DType dtype = context.dtype;
  TW_ASSIGN_OR_RETURN(const Affine moments, ReadMoments(context, DType::kFloat64));
  const auto convert = [=](const uint32_t* words, size_t count, std::byte* out) {
    Pairs<double> pairs;
    for (size_t j = 0; j < count / 2; ++j) {
      pairs.angle[j] = kTwoPi * Unit<double>(words, 2 * j);
      pairs.radius[j] = 1 - Unit<double>(words, 2 * j + 1);
    }
    pairs.Transform(count / 2);
    alignas(64) W x[kTileScalars];
    for (size_t i = 0; i < count; ++i) {
      const double z = pairs.radius[i / 2] * (i % 2 == 0 ? pairs.cosine : pairs.sine)[i / 2];
      x[i] = static_cast<W>(z * moments.scale + moments.shift);
    }
    WriteValues(x, count, dtype, out);
  };
  return MakeSource(Groups(context, 2, 2, 10, convert));
}

template <class W>
absl::StatusOr<Source> Normal(ProfileContext& context) {
  if (context.count < kChunk) return FewNormals<W>(context);
  const DType dtype = context.dtype;
  TW_ASSIGN_OR_RETURN(const Affine moments, ReadMoments(context, kDTypeOf<W>));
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
  GroupRule<Mt19937> rule = Groups(context, kChunk, kWordsIn<W>, 10, convert);
  if (const uint64_t left_over = context.count % kChunk; left_over != 0) {
    // One more chunk replaces the last elements. float32 and float64 have by then drawn a uniform
    // for every element, and the 16-bit floats only for whole chunks.
    const uint64_t drawn = context.count - (dtype.size() == 2 ? left_over : 0);
    rule.restart = {{context.count - kChunk, absl::uint128(drawn) * kWordsIn<W>}};
  }
  return MakeSource(std::move(rule));
}

absl::StatusOr<Source> Permutation(ProfileContext& context) {
  const uint64_t n = context.count;
  // From here on a 32-bit remainder would be too biased, and PyTorch shuffles inside out.
  const bool wide = n >= UINT32_MAX / 20;
  const auto shuffle = [=, seed = context.spec.seed](std::span<uint32_t> order,
                                                     const Cancellation* cancellation) {
    if (wide) {
      return SwapInTurn<2>(Mt19937(seed), order, n, cancellation,
                           [](size_t i, const uint32_t* words) {
                             return std::pair<size_t, size_t>(i, Draw<2>(words, 0) % (i + 1));
                           });
    }
    return SwapInTurn<1>(
        Mt19937(seed), order, n - 1, cancellation, [n](size_t i, const uint32_t* word) {
          return std::pair<size_t, size_t>(i, i + *word % static_cast<uint32_t>(n - i));
        });
  };
  return CompilePermutation(context, {.work_per_element = 60,
                                      .next_counter = wide ? 2 * n : std::max<uint64_t>(n, 1) - 1,
                                      .shuffle = shuffle});
}

constexpr Case kCases[] = {
    {"uniform", kUpToSingle, Uniform<float>},
    {"uniform", kDouble, Uniform<double>},
    {"uniform", kBool | kIntegers, Integers},
    {"normal", kUpToSingle, Normal<float>},
    {"normal", kDouble, Normal<double>},
    {"permutation", (kIntegers & ~kUnsigned) | SetOf({DType::kUint8}) | kUpToSingle | kDouble,
     Permutation},
};

}  // namespace

constinit const Cases kTorch = kCases;

}  // namespace tensorwell::internal::profiles

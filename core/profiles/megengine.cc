// MegEngine's CPU operators at their first execution, as its source defines them.

#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/engines/sources.h"
#include "tensorwell/core/engines/xoroshiro.h"
#include "tensorwell/core/profiles/definition.h"
#include "tensorwell/core/profiles/values.h"
#include "tensorwell/core/profiles/whole_shuffle.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles {
namespace {

// In (0, 1].
float Unit(uint64_t word, int fraction_bits = 23) {
  return 1 - LowFraction<float>(static_cast<uint32_t>(word >> (64 - fraction_bits)), fraction_bits);
}

Source FromGroups(const ProfileContext& context, size_t group, uint64_t work,
                  Convert<uint64_t> convert) {
  return MakeSource(GroupRule<Xoroshiro128Plus>{.seed = context.spec.seed,
                                                .scalar_count = context.count,
                                                .scalar_bytes = context.dtype.size(),
                                                .group_scalars = group,
                                                .group_words = group,
                                                .work_per_scalar = work,
                                                .convert = std::move(convert)});
}

absl::StatusOr<Source> Uniform(ProfileContext& context) {
  TW_RETURN_IF_ERROR(context.Require("low", 0));
  TW_RETURN_IF_ERROR(context.Require("high", 1));
  const DType dtype = context.dtype;
  const int bits = FormatOf(dtype).fraction_bits;
  return FromGroups(context, 1, 5, [=](const uint64_t* words, size_t count, std::byte* out) {
    alignas(64) float u[kTileScalars];
    for (size_t i = 0; i < count; ++i) u[i] = Unit(words[i], bits);
    WriteValues(u, count, dtype, out);
  });
}

absl::StatusOr<Source> Normal(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const Affine moments, ReadMoments(context, DType::kFloat32));
  const auto mean = static_cast<float>(moments.shift);
  const auto stddev = static_cast<float>(moments.scale);
  return FromGroups(context, 2, 14, [=](const uint64_t* words, size_t count, std::byte* out) {
    Pairs<float> pairs;
    for (size_t j = 0; j < count / 2; ++j) {
      pairs.radius[j] = Unit(words[2 * j]);
      pairs.angle[j] = static_cast<float>(kTwoPi * Unit(words[2 * j + 1]));
    }
    pairs.Transform(count / 2);
    alignas(64) float x[kTileScalars];
    for (size_t j = 0; j < count / 2; ++j) {
      const float radius = stddev * pairs.radius[j];
      x[2 * j] = radius * pairs.cosine[j] + mean;
      x[2 * j + 1] = radius * pairs.sine[j] + mean;
    }
    WriteValues(x, count, DType::kFloat32, out);
  });
}

absl::StatusOr<Source> Permutation(ProfileContext& context) {
  const uint64_t last = std::max<uint64_t>(context.count, 1) - 1;
  const auto shuffle = [last, seed = context.spec.seed](std::span<uint32_t> order,
                                                        const Cancellation* cancellation) {
    const auto pick = [last](size_t step, const uint64_t* word) {
      const size_t i = last - step;
      return std::pair<size_t, size_t>(i, (*word & INT64_MAX) % (i + 1));
    };
    return SwapInTurn<1>(Xoroshiro128Plus(seed), order, last, cancellation, pick);
  };
  return CompilePermutation(context,
                            {.work_per_element = 60, .next_counter = last, .shuffle = shuffle});
}

constexpr Case kCases[] = {
    {"uniform", kUpToSingle, Uniform},
    {"normal", kSingle, Normal},
    {"permutation", kSingle | SetOf({DType::kInt16, DType::kInt32}), Permutation},
};

}  // namespace

constinit const Cases kMegEngine = kCases;

}  // namespace tensorwell::internal::profiles

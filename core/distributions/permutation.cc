#include "tensorwell/core/distributions/permutation.h"

#include <algorithm>
#include <numeric>

#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/scalar.h"

namespace tensorwell::internal {
namespace {

class ShuffledIntegers final : public PermutationSampler {
 public:
  ShuffledIntegers(const SamplerContext& context, AxisWalk axis, uint64_t low, uint64_t n,
                   bool inverse)
      : PermutationSampler(context, axis, n, inverse, 0),
        low_(low),
        bytes_(context.dtype().size()) {}

 private:
  void Write(const uint64_t* /*lines*/, uint64_t* values, size_t count,
             std::byte* out) const override {
    WriteIntegers(values, count, low_, bytes_, out);
  }

  uint64_t low_;
  size_t bytes_;
};

uint64_t WorkPerScalar(AxisWalk axis, uint64_t n, bool inverse) {
  const LineWork work = LinePermutationWork(n, inverse);
  if (axis.stride != 1) return work.per_element + work.per_line;
  // A line that shows only the start of its permutation still pays for all of it.
  return work.per_element + (n > axis.size ? work.per_run / std::max<uint64_t>(axis.size, 1) : 0);
}

uint64_t WorkPerRun(AxisWalk axis, uint64_t n, bool inverse) {
  const LineWork work = LinePermutationWork(n, inverse);
  return axis.stride == 1 ? work.per_run : work.per_line;
}

SamplerOr NewPermutationSampler(SamplerContext& context) {
  const DType dtype = context.dtype();
  TW_RETURN_IF_ERROR(context.RequireDType(dtype.is_integer(), "an integer dtype"));
  const bool has_axis = context.arguments().Has("axis");
  TW_ASSIGN_OR_RETURN(const AxisWalk axis, ReadLines(context));
  if (axis.size > GreatestInteger(dtype) + 1) {
    return Invalid("permutation: the %s has %d elements, but dtype %s ends at %d; use a wider one",
                   has_axis ? "axis" : "shape", axis.size, dtype.name(), GreatestInteger(dtype));
  }
  TW_ASSIGN_OR_RETURN(const double inverse, context.arguments().Real("inverse", 0));
  return NewShuffledIntegers(context, axis, 0, axis.size, inverse != 0);
}

}  // namespace

absl::StatusOr<AxisWalk> ReadLines(SamplerContext& context) {
  if (context.arguments().Has("axis")) return context.Axis();
  return AxisWalk{.size = context.scalar_count(), .stride = 1};
}

std::unique_ptr<Sampler> NewShuffledIntegers(const SamplerContext& context, AxisWalk axis,
                                             uint64_t low, uint64_t n, bool inverse) {
  return std::make_unique<ShuffledIntegers>(context, axis, low, n, inverse);
}

PermutationSampler::PermutationSampler(const SamplerContext& context, AxisWalk axis, uint64_t n,
                                       bool inverse, uint64_t work)
    : Sampler(WorkPerScalar(axis, n, inverse) + work,
              axis.size == context.scalar_count() ? 0 : WorkPerRun(axis, n, inverse)),
      axis_(axis),
      n_(n),
      flat_(axis.size == context.scalar_count()),
      inverse_(inverse) {}

absl::uint128 PermutationSampler::CountWords(uint64_t scalars) const {
  return scalars == 0 || n_ > kGreatestRanked ? scalars : absl::uint128(scalars / axis_.size) * n_;
}

void PermutationSampler::Attach(std::unique_ptr<const Planes> words) {
  Sampler::Attach(std::move(words));
  permutation_ = NewLinePermutation(planes(), n_, inverse_);
}

void PermutationSampler::Sample(const Tile& tile, std::byte* out) const {
  const size_t count = tile.count * kGroupScalars;
  alignas(64) uint64_t own_lines[kTileScalars];
  alignas(64) uint64_t values[kTileScalars];
  if (flat_) {
    ForEachRun(
        tile, UINT64_MAX, [&, last = axis_.size - 1](size_t at, uint64_t first, size_t length) {
          // A walk from past the end might never come back inside.
          const size_t inside = first > last ? 0 : std::min<uint64_t>(length, last - first + 1);
          std::iota(values + at, values + at + inside, first);
          std::fill(values + at + inside, values + at + length, last);
        });
  } else {
    axis_.Locate(tile, own_lines, values);
  }
  const uint64_t* lines = flat_ ? LinePermutation::kFirstLine : own_lines;
  permutation_->Apply(lines, values, count);
  Write(lines, values, count, out);
}

constexpr Parameter kPermutationParameters[] = {
    {"inverse", Parameter::kFlag, Parameter::kNamed, "false"},
    {"axis", Parameter::kExact, Parameter::kNamed, "none", {"dim"}},
};

extern constexpr DistributionRow kPermutationDistribution = {
    .name = "permutation",
    .parameters = kPermutationParameters,
    .summary = "The integers 0..n-1, each once: in all, or along an axis.",
    .make = NewPermutationSampler,
    .uses_counters = true,
    .magnitude = nullptr,
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

}  // namespace tensorwell::internal

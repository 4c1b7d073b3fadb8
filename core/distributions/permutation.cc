#include <algorithm>
#include <numeric>

#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/distributions/line_permutation.h"
#include "tensorwell/core/scalar.h"

namespace tensorwell::internal {
namespace {

class PermutationSampler final : public Sampler {
 public:
  PermutationSampler(AxisWalk axis, uint64_t count, bool inverse, LineWork work, DType dtype)
      : Sampler(work.per_element + (axis.stride == 1 ? 0 : work.per_line)),
        axis_(axis),
        flat_(axis.size == count),
        inverse_(inverse),
        run_work_(axis.stride == 1 ? work.per_run : work.per_line),
        bytes_(dtype.size()) {}

  uint64_t work_per_run(uint64_t /*scalars*/) const override { return flat_ ? 0 : run_work_; }

  void Attach(std::unique_ptr<const Planes> words) override {
    Sampler::Attach(std::move(words));
    permutation_ = NewLinePermutation(planes(), axis_.size, inverse_);
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    const size_t count = tile.count * kGroupScalars;
    alignas(64) uint64_t lines[kTileScalars];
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
      axis_.Locate(tile, lines, values);
    }
    permutation_->Apply(flat_ ? LinePermutation::kFirstLine : lines, values, count);
    WriteIntegers(values, count, 0, bytes_, out);
  }

 private:
  AxisWalk axis_;
  bool flat_;
  bool inverse_;
  uint64_t run_work_;
  size_t bytes_;
  std::unique_ptr<const LinePermutation> permutation_;
};

SamplerOr NewPermutationSampler(SamplerContext& context) {
  const DType dtype = context.dtype();
  TW_RETURN_IF_ERROR(context.RequireDType(dtype.is_integer(), "an integer dtype"));
  const bool has_axis = context.arguments().Has("axis");
  AxisWalk axis{.size = context.scalar_count(), .stride = 1};
  if (has_axis) {
    TW_ASSIGN_OR_RETURN(axis, context.Axis());
  }
  if (axis.size > GreatestInteger(dtype) + 1) {
    return Invalid("permutation: the %s has %d elements, but dtype %s ends at %d; use a wider one",
                   has_axis ? "axis" : "shape", axis.size, dtype.name(), GreatestInteger(dtype));
  }
  TW_ASSIGN_OR_RETURN(const double inverse, context.arguments().Real("inverse", 0));
  return std::make_unique<PermutationSampler>(axis, context.scalar_count(), inverse != 0,
                                              LinePermutationWork(axis.size, inverse != 0), dtype);
}

}  // namespace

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

#include <algorithm>
#include <utility>

#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/operands/ordering.h"
#include "tensorwell/core/operands/row_source.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/status.h"

// top, argtop, offsets and count: each value comes from many of an operand's.
namespace tensorwell::internal {
namespace {

SamplerOr NewTop(SamplerContext& context, bool indices) {
  TW_ASSIGN_OR_RETURN(Input x, context.RealTensor("x"));
  TW_RETURN_IF_ERROR(context.RequireAxes("x", x, 1));
  if (!indices) TW_RETURN_IF_ERROR(context.CheckExactlyListed("x"));
  TW_RETURN_IF_ERROR(context.RequireAxes(1));
  const auto count = static_cast<uint64_t>(context.shape().back());
  if (count > x.row_length()) {
    return Invalid(
        "%s: the recipe's shape %s asks for %d of each row, but %s has shape %s; ask for fewer",
        context.call_name(), FormatShape(context.shape()), count, context.Describe("x"),
        FormatShape(x.shape));
  }
  if (indices)
    TW_RETURN_IF_ERROR(
        context.RequireWholeNumbersUpTo(absl::int128(x.row_length()) - 1, "an index"));
  return context.Result(GreatestOfRows(std::move(x), count, indices));
}

SamplerOr NewOffsets(SamplerContext& context) {
  TW_ASSIGN_OR_RETURN(Input lengths, context.RealTensor("lengths"));
  TW_RETURN_IF_ERROR(context.RequireAxes("lengths", lengths, 1));
  TW_RETURN_IF_ERROR(context.CheckExactlyListed("lengths"));
  if (lengths.row_length() == INT64_MAX)
    return Invalid("offsets: lengths has 2^63 - 1 in a row; use fewer");
  const Input sums = RunningSums(std::move(lengths));
  Shape first = sums.shape;
  first.at(first.size() - 1) = 1;  // GCC 15 cannot see that it has an axis, and warns of back().
  const Input parts[] = {Zeros(sums.dtype, first), sums};
  return context.Result(Concatenated(parts, first.size() - 1));
}

SamplerOr NewCount(SamplerContext& context) {
  if (context.shape().size() != 1)
    return Invalid("count: the shape is %s; give one size, the number of bins",
                   FormatShape(context.shape()));
  const int64_t bins = context.shape().front();
  const ElementRule rule{0, static_cast<double>(bins - 1), true, [bins](double) {
                           return FormatText(
                               "there are %d bins, so it must be a whole number from 0 to %d", bins,
                               bins - 1);
                         }};
  TW_ASSIGN_OR_RETURN(Input x, context.RealTensor("x", rule));
  x = Converted(std::move(x), DType::kInt64);
  constexpr int64_t kCachedBins = 1 << 16;
  return context.Result(MadeByRows(
      {.dtype = DType::kUint64,
       .shape = context.shape(),
       .reads = x.source,
       .reads_per_row = x.scalar_count(),
       .work_per_row = (bins <= kCachedBins ? 8 : 60) * static_cast<double>(x.scalar_count()) +
                       10 * static_cast<double>(bins),
       .make = [=](uint64_t /*first*/, size_t /*count*/, const Cancellation* cancellation,
                   std::byte* out) {
         auto* counts = reinterpret_cast<uint64_t*>(out);
         for (int64_t done = 0; done < bins; done += kCachedBins) {
           ThrowIfCancelled(cancellation);
           std::fill_n(counts + done, std::min(bins - done, kCachedBins), 0);
         }
         alignas(64) uint64_t values[kTileScalars];
         const uint64_t total = x.scalar_count();
         for (uint64_t first = 0; first < total; first += kTileScalars) {
           const size_t count = std::min<uint64_t>(total - first, kTileScalars);
           x.Read(first, count, cancellation, values);
           for (const uint64_t value : std::span(values, count)) ++counts[value];
         }
       }}));
}

}  // namespace

constexpr Parameter kSummaryParameters[] = {{"x", Parameter::kTensor}};

extern constexpr DistributionRow kTopDistribution = {
    .name = "top",
    .parameters = kSummaryParameters,
    .summary = "The greatest values of each row of x, in descending order.",
    .make = [](SamplerContext& context) { return NewTop(context, /*indices=*/false); },
    .uses_counters = false,
    .magnitude = MagnitudeOfX,
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

extern constexpr DistributionRow kArgtopDistribution = {
    .name = "argtop",
    .parameters = kSummaryParameters,
    .summary = "The indices of the elements that top gives. Ties go to the lower index.",
    .make = [](SamplerContext& context) { return NewTop(context, /*indices=*/true); },
    .uses_counters = false,
    .magnitude = nullptr,
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

constexpr Parameter kOffsetsParameters[] = {{"lengths", Parameter::kTensor}};

extern constexpr DistributionRow kOffsetsDistribution = {
    .name = "offsets",
    .parameters = kOffsetsParameters,
    .summary = "0, and then the running sums of each row of lengths.",
    .make = NewOffsets,
    .uses_counters = false,
    .magnitude = nullptr,
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

extern constexpr DistributionRow kCountDistribution = {
    .name = "count",
    .parameters = kSummaryParameters,
    .summary = "How often each of 0, 1, 2, ... occurs in x.",
    .make = NewCount,
    .uses_counters = false,
    .magnitude = nullptr,
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

}  // namespace tensorwell::internal

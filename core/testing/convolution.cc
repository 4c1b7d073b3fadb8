#include "tensorwell/core/testing/convolution.h"

#include <algorithm>
#include <initializer_list>
#include <stdexcept>
#include <utility>

#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

Shape Gather(Shape before, const std::vector<ConvolutionAxis>& axes,
             int64_t ConvolutionAxis::* field, const Shape& after = {}) {
  for (const ConvolutionAxis& axis : axes) before.push_back(axis.*field);
  for (const int64_t size : after) before.push_back(size);
  return before;
}

absl::Status CheckPositive(std::initializer_list<std::pair<const char*, int64_t>> fields) {
  for (const auto& [name, value] : fields) {
    if (value < 1) return Invalid("%s is %d; give 1 or more", name, value);
  }
  return absl::OkStatus();
}

absl::Status ResolveAxis(Padding padding, ConvolutionAxis& axis) {
  TW_RETURN_IF_ERROR(CheckPositive({{"input", axis.input},
                                    {"kernel", axis.kernel},
                                    {"stride", axis.stride},
                                    {"dilation", axis.dilation}}));
  int64_t reach = 0;  // From the kernel's first tap to its last.
  int64_t padded_limit = 0;
  if (__builtin_mul_overflow(axis.kernel - 1, axis.dilation, &reach) ||
      __builtin_add_overflow(reach, axis.input, &padded_limit)) {
    return Invalid("kernel %d with dilation %d overflows 64 bits; make them smaller", axis.kernel,
                   axis.dilation);
  }
  const bool same = padding == Padding::kSame;
  if (!same && reach >= axis.input) {
    return Invalid(
        "the output would be empty: kernel %d with dilation %d spans %d, but input is %d; enlarge "
        "the input, or use SAME padding",
        axis.kernel, axis.dilation, reach + 1, axis.input);
  }
  axis.output = (axis.input - 1 - (same ? 0 : reach)) / axis.stride + 1;
  const int64_t last_read = (axis.output - 1) * axis.stride + reach;
  const int64_t pad = std::max<int64_t>(0, last_read + 1 - axis.input);
  axis.pad_before = pad / 2;
  axis.pad_after = pad - axis.pad_before;
  return absl::OkStatus();
}

int64_t DrawUpTo(Cursor& cursor, int64_t max) { return cursor.Integer(0, max) + 1; }

int64_t DrawMostlySmall(Cursor& cursor, int64_t max) {
  return cursor.Size(static_cast<double>(max), max);
}

// A VALID kernel and dilation are drawn to fit the input, so no draw is thrown away.
ConvolutionAxis DrawAxis(Cursor& cursor, Padding padding, const ConvolutionLimits& limits) {
  const bool must_fit = padding == Padding::kValid;
  ConvolutionAxis axis;
  axis.input = DrawMostlySmall(cursor, limits.max_input);
  axis.kernel =
      DrawUpTo(cursor, must_fit ? std::min(limits.max_kernel, axis.input) : limits.max_kernel);
  axis.stride = DrawUpTo(cursor, limits.max_stride);
  int64_t max_dilation = limits.max_dilation;
  if (must_fit && axis.kernel > 1) {
    max_dilation = std::min(max_dilation, (axis.input - 1) / (axis.kernel - 1));
  }
  axis.dilation = DrawUpTo(cursor, max_dilation);
  return axis;
}

absl::StatusOr<Convolution> DrawOrFail(Cursor& cursor, const ConvolutionLimits& limits) {
  TW_RETURN_IF_ERROR(CheckPositive({{"axis_count", limits.axis_count},
                                    {"max_batch", limits.max_batch},
                                    {"max_channels", limits.max_channels},
                                    {"max_input", limits.max_input},
                                    {"max_kernel", limits.max_kernel},
                                    {"max_stride", limits.max_stride},
                                    {"max_dilation", limits.max_dilation}}));
  if (std::cmp_greater(limits.axis_count, kMaxRank - 2)) {
    return Invalid("axis_count is %d; give at most %d", limits.axis_count, kMaxRank - 2);
  }
  Convolution convolution;
  convolution.batch = DrawMostlySmall(cursor, limits.max_batch);
  convolution.input_channels = DrawMostlySmall(cursor, limits.max_channels);
  convolution.output_channels = DrawMostlySmall(cursor, limits.max_channels);
  convolution.padding = cursor.Integer(0, 2) == 0 ? Padding::kValid : Padding::kSame;
  for (int i = 0; i < limits.axis_count; ++i) {
    convolution.axes.push_back(DrawAxis(cursor, convolution.padding, limits));
  }
  return ResolveConvolution(std::move(convolution));
}

}  // namespace

Shape Convolution::input_shape() const {
  return Gather({batch}, axes, &ConvolutionAxis::input, {input_channels});
}

Shape Convolution::kernel_shape() const {
  return Gather({}, axes, &ConvolutionAxis::kernel, {input_channels, output_channels});
}

Shape Convolution::output_shape() const {
  return Gather({batch}, axes, &ConvolutionAxis::output, {output_channels});
}

std::string Convolution::ToString() const {
  return FormatText("input=%s kernel=%s strides=%s dilations=%s padding=%s",
                    FormatShape(input_shape()), FormatShape(kernel_shape()),
                    FormatShape(Gather({}, axes, &ConvolutionAxis::stride)),
                    FormatShape(Gather({}, axes, &ConvolutionAxis::dilation)),
                    padding == Padding::kSame ? "SAME" : "VALID");
}

absl::StatusOr<Convolution> ResolveConvolution(Convolution convolution) {
  TW_RETURN_IF_ERROR(CheckPositive({{"batch", convolution.batch},
                                    {"input_channels", convolution.input_channels},
                                    {"output_channels", convolution.output_channels}}));
  for (size_t i = 0; i < convolution.axes.size(); ++i) {
    TW_RETURN_IF_ERROR(
        Annotate(ResolveAxis(convolution.padding, convolution.axes[i]), FormatText("axes[%d]", i)));
  }
  for (const Shape& shape :
       {convolution.input_shape(), convolution.kernel_shape(), convolution.output_shape()}) {
    TW_RETURN_IF_ERROR(CountElements(shape).status());
  }
  return convolution;
}

Convolution DrawConvolution(Cursor& cursor, const ConvolutionLimits& limits) {
  absl::StatusOr<Convolution> convolution = DrawOrFail(cursor, limits);
  if (!convolution.ok()) throw std::invalid_argument(std::string(convolution.status().message()));
  return *std::move(convolution);
}

}  // namespace tensorwell

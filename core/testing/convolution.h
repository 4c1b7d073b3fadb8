#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/shape.h"
#include "tensorwell/core/testing/cursor.h"

namespace tensorwell {

// As in TensorFlow, JAX and XLA.
enum class Padding {
  kValid,  // None: the kernel stays inside the input.
  kSame,   // Enough for ceil(input / stride) outputs. An odd one out goes after the input.
};

// One spatial axis. Output o reads the inputs o * stride + k * dilation - pad_before.
struct ConvolutionAxis {
  int64_t input = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;

  // ResolveConvolution sets these three.
  int64_t output = 0;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
};

// The shapes put channels last (NHWC and HWIO, with two axes). The axes serve any layout.
struct Convolution {
  int64_t batch = 1;
  int64_t input_channels = 1;
  int64_t output_channels = 1;
  Padding padding = Padding::kValid;
  std::vector<ConvolutionAxis> axes = {};

  Shape input_shape() const;   // [batch, inputs..., input_channels]
  Shape kernel_shape() const;  // [kernels..., input_channels, output_channels]
  Shape output_shape() const;  // [batch, outputs..., output_channels], once resolved.

  // "input=[1,5,5,3] kernel=[3,3,3,8] strides=[1,1] dilations=[1,1] padding=SAME".
  std::string ToString() const;
};

// Returns it with each axis's output and padding. Refuses a size, stride or dilation below 1, sizes
// that overflow, and an output that would be empty.
absl::StatusOr<Convolution> ResolveConvolution(Convolution convolution);

// All are inclusive.
struct ConvolutionLimits {
  int axis_count = 2;
  int64_t max_batch = 3;
  int64_t max_channels = 8;
  int64_t max_input = 32;
  int64_t max_kernel = 5;
  int64_t max_stride = 3;
  int64_t max_dilation = 3;
};

// A resolved, valid case. Every case within the limits can come up, and small ones most often. Like
// the cursor, it throws std::invalid_argument for bad limits.
Convolution DrawConvolution(Cursor& cursor, const ConvolutionLimits& limits = {});

}  // namespace tensorwell

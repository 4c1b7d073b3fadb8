// Checks a kernel against a reference on random cases, and prints the recipes of one that fails.

#include <algorithm>
#include <cmath>
#include <iostream>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "tensorwell/core/testing/helpers.h"

namespace {

using tensorwell::Convolution;
using tensorwell::ConvolutionAxis;
using Floats = std::vector<float>;
using Kernel = Floats (*)(const Convolution&, const Floats& input, const Floats& weights);

// The definition of a one-axis convolution, one output at a time.
Floats Reference(const Convolution& c, const Floats& input, const Floats& weights) {
  const ConvolutionAxis& axis = c.axes[0];
  Floats output;
  for (int64_t n = 0; n < c.batch; ++n) {
    for (int64_t o = 0; o < axis.output; ++o) {
      for (int64_t out = 0; out < c.output_channels; ++out) {
        double sum = 0;
        for (int64_t k = 0; k < axis.kernel; ++k) {
          const int64_t x = o * axis.stride + k * axis.dilation - axis.pad_before;
          if (x < 0 || x >= axis.input) continue;
          for (int64_t in = 0; in < c.input_channels; ++in) {
            sum += double{input[(n * axis.input + x) * c.input_channels + in]} *
                   weights[(k * c.input_channels + in) * c.output_channels + out];
          }
        }
        output.push_back(static_cast<float>(sum));
      }
    }
  }
  return output;
}

// The kernel under test. It pads first, so that its loops have no branch.
Floats Padded(const Convolution& c, const Floats& input, const Floats& weights) {
  const ConvolutionAxis& axis = c.axes[0];
  const int64_t depth = c.input_channels;
  Floats output(c.batch * axis.output * c.output_channels);
  Floats row((axis.pad_before + axis.input + axis.pad_after) * depth);
  for (int64_t n = 0; n < c.batch; ++n) {
    std::copy_n(&input[n * axis.input * depth], axis.input * depth, &row[axis.pad_before * depth]);
    for (int64_t o = 0; o < axis.output; ++o) {
      float* sums = &output[(n * axis.output + o) * c.output_channels];
      for (int64_t tap = 0; tap < axis.kernel * depth; ++tap) {
        const float x = row[(o * axis.stride + tap / depth * axis.dilation) * depth + tap % depth];
        const float* w = &weights[tap * c.output_channels];
        for (int64_t out = 0; out < c.output_channels; ++out) sums[out] += x * w[out];
      }
    }
  }
  return output;
}

// A classic mistake, which only an odd amount of padding shows.
Floats PaddedOnTheWrongSide(const Convolution& c, const Floats& input, const Floats& weights) {
  Convolution mirrored = c;
  std::swap(mirrored.axes[0].pad_before, mirrored.axes[0].pad_after);
  return Padded(mirrored, input, weights);
}

testing::AssertionResult MatchesReference(Kernel kernel) {
  tensorwell::Cursor random(/*seed=*/42, "convolution");
  for (int trial = 0; trial < 200; ++trial) {
    const Convolution c = tensorwell::DrawConvolution(random, {.axis_count = 1});
    const Floats input =
        ToFloats(random.Draw(tensorwell::DType::kFloat32, c.input_shape())).value();
    const std::string input_recipe = random.last_recipe();
    Floats weights(c.axes[0].kernel * c.input_channels * c.output_channels);
    random.Fill(weights, "normal(0,0.1)");

    const Floats wanted = Reference(c, input, weights);
    const Floats got = kernel(c, input, weights);
    if (!std::ranges::equal(got, wanted, [](float a, float b) { return std::abs(a - b) < 1e-5; })) {
      return testing::AssertionFailure() << "\ncase:    " << c.ToString()  //
                                         << "\ninput:   " << input_recipe  //
                                         << "\nweights: " << random.last_recipe() << "\n";
    }
  }
  return testing::AssertionSuccess();
}

TEST(ConvolutionExample, KernelMatchesReference) { EXPECT_TRUE(MatchesReference(Padded)); }

TEST(ConvolutionExample, AFaultyKernelIsCaughtWithItsRecipes) {
  const testing::AssertionResult result = MatchesReference(PaddedOnTheWrongSide);
  ASSERT_FALSE(result);
  const std::string report = result.message();
  std::cout << report;
  EXPECT_NE(report.find("padding=SAME"), std::string::npos);
  const size_t start = report.find("float32[");
  EXPECT_TRUE(tensorwell::Generate(report.substr(start, report.find('\n', start) - start)).ok());
}

}  // namespace

#include <array>
#include <stdexcept>

#include "../expect.h"
#include "parts.h"
#include "tensorwell/core/testing/helpers.h"

namespace released {
namespace {

namespace tw = tensorwell;

void UseCursors() {
  tw::Cursor random(42, "a test");
  Expect(random.seed() == 42);
  Expect(tw::Cursor().last_recipe().empty());
  const std::vector<int64_t> integers = {random.Integer(1, 1000), random.Integer<uint8_t>(0, 256),
                                         random.Size(100, 10'000)};
  Expect(integers == std::vector<int64_t>{104, 222, 9});
  Expect(random.Float() == 0x1.7ba07ap-1F);
  Expect(random.Float<double>(-1, 1) == -0x1.5f2f5fe358de4p-1);

  tw::Cursor copy(random.seed(), random.counter());
  std::array<float, 3> values = {};
  random.Fill(values, "normal(0,2)");
  const std::vector<float> expected(values.begin(), values.end());
  Expect(Must(tw::ToFloats(Must(tw::Generate(random.last_recipe())))) == expected);
  Expect(Must(tw::ToFloats(copy.Draw(tw::DType::kFloat32, {3}, "normal(0,2)"))) == expected);
  Expect(Must(tw::ToInt64s(random.Draw("int8[2] uniform(-100,100)"))) ==
         std::vector<int64_t>{-69, -83});

  bool thrown = false;
  try {
    random.Integer(5, 1);
  } catch (const std::invalid_argument&) {
    thrown = true;
  }
  Expect(thrown);
}

void UseConvolutions() {
  const tw::Convolution resolved = Must(
      tw::ResolveConvolution({.batch = 2,
                              .input_channels = 3,
                              .output_channels = 8,
                              .padding = tw::Padding::kSame,
                              .axes = {{.input = 6, .kernel = 3, .stride = 2},
                                       {.input = 5, .kernel = 3, .stride = 1, .dilation = 2}}}));
  Expect(resolved.input_shape() == tw::Shape{2, 6, 5, 3});
  Expect(resolved.kernel_shape() == tw::Shape{3, 3, 3, 8});
  Expect(resolved.output_shape() == tw::Shape{2, 3, 5, 8});
  const auto& axis = resolved.axes[0];
  Expect(axis.output == 3 && axis.pad_before == 0 && axis.pad_after == 1);
  Expect(resolved.ToString().find("SAME") != std::string::npos);

  tw::Cursor random(7);
  Expect(tw::DrawConvolution(random).input_shape() == tw::Shape{3, 5, 1, 2});
  const tw::ConvolutionLimits limits{.axis_count = 1,
                                     .max_batch = 2,
                                     .max_channels = 4,
                                     .max_input = 90,
                                     .max_kernel = 3,
                                     .max_stride = 2,
                                     .max_dilation = 2};
  Expect(tw::DrawConvolution(random, limits).output_shape() == tw::Shape{1, 29, 1});
}

}  // namespace

void UseTestHelpers() {
  UseCursors();
  UseConvolutions();
}

}  // namespace released

// A program that links tensorwell::cuda starts without a GPU, and is told so. CTest hides any.

#include <array>

#include "tensorwell/core/cuda.h"
#include "tensorwell/tests/support/core.h"

namespace tensorwell::test {
namespace {

TEST(NoDeviceTest, CallsSayWhatIsMissing) {
  constexpr auto kUnavailable = absl::StatusCode::kUnavailable;
  std::array<std::byte, 16> out{};
  EXPECT_TRUE(Fails(cuda::CheckAvailable(), "CUDA cannot find a device", kUnavailable));
  EXPECT_TRUE(Fails(cuda::CheckKernels(), "find a device", kUnavailable));
  EXPECT_TRUE(Fails(cuda::Fill(Open("float32[4]"), 0, out), "find a device", kUnavailable));
}

TEST(NoDeviceTest, HasKernelNeedsNone) {
  EXPECT_TRUE(cuda::HasKernel(Open("bfloat16[4] normal").generator()));
  EXPECT_FALSE(cuda::HasKernel(Open("bfloat16[4] gamma(2)").generator()));
}

}  // namespace
}  // namespace tensorwell::test

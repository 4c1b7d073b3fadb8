// The library's calls on CUDA, against fake_cuda.h. The kernels run on the host.

#include <array>

#include "gmock/gmock.h"
#include "tensorwell/core/cuda.h"
#include "tensorwell/core/cuda/launch.h"
#include "tensorwell/tests/core/cuda/fake_cuda.h"
#include "tensorwell/tests/core/cuda/fill_on_device.h"
#include "tensorwell/tests/core/cuda/host_device.h"
#include "tensorwell/tests/support/core.h"

namespace tensorwell::internal::gpu {

cudaError_t LaunchKernel(const Job& job, cudaStream_t stream) {
  return test::AddWork(stream, [job] { test::Must(test::HostDevice().Launch(job)); });
}

cudaError_t LaunchKernel(const PickBatch& batch, cudaStream_t stream) {
  return test::AddWork(stream, [batch] { test::Must(test::HostDevice().Send(batch)); });
}

cudaError_t FindProbeMemory(std::byte** memory) {
  alignas(16) static std::array<std::byte, kProbeBytes> bytes;
  *memory = bytes.data();
  return cudaSuccess;
}

}  // namespace tensorwell::internal::gpu

namespace tensorwell::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr std::string_view kKernelRecipe = "float32[5000,3] normal";
constexpr std::string_view kCopiedRecipe = "float32[5000,3] gamma(2)";

// Each test has a GPU that was never used, and a thread with no context.
class RuntimeTest : public ::testing::Test {
 protected:
  RuntimeTest() {
    static int last_gpu = 0;
    stream_.gpu = ++last_gpu;
    Cuda() = {};
    Cuda().gpus_with_context = {stream_.gpu};
  }

  ~RuntimeTest() override {
    EXPECT_FALSE(Cuda().is_capture_invalid);
    EXPECT_EQ(Cuda().capture_mode, cudaStreamCaptureModeGlobal);
    EXPECT_EQ(Cuda().retained_contexts, 0);
    EXPECT_EQ(Cuda().frees, Cuda().allocations);
  }

  // The reader is gone before the stream does its work.
  absl::Status Fill(std::string_view recipe, std::string_view window = ":",
                    std::span<std::byte> scratch = {}) {
    const Reader reader = Open(recipe, window);
    out_.assign(reader.byte_size(), '#');
    const auto bytes = std::as_writable_bytes(std::span(out_));
    Cuda().buffers = {{bytes, buffer_gpu_.value_or(stream_.gpu), buffer_gpu_.has_value()}};
    return cuda::Fill(reader, 0, bytes, &stream_, {}, scratch);
  }

  void BeginCapture() { Cuda().is_capture_under_way = stream_.is_capturing = true; }

  // Does the stream's work, or replays its graph.
  const std::string& Finished() {
    for (const auto& work : stream_.work) work();
    return out_;
  }

  CUstream_st stream_;
  std::optional<int> buffer_gpu_;  // Makes the buffer managed memory.
  std::string out_;
};

TEST_F(RuntimeTest, NoOtherGpuGetsAContextAndTheThreadKeepsItsOwn) {
  Must(cuda::CheckKernels(&stream_));
  for (const std::string_view recipe : {kKernelRecipe, kCopiedRecipe}) {
    Must(Fill(recipe));
    EXPECT_EQ(Finished(), BytesOf(Make(recipe)));
    stream_.work.clear();
  }
  EXPECT_THAT(Cuda().gpus_with_context, ElementsAre(stream_.gpu));
  EXPECT_THAT(Cuda().context_stack, IsEmpty());

  Cuda().context_stack = {63};
  Must(Fill(kKernelRecipe));
  EXPECT_THAT(Cuda().context_stack, ElementsAre(63));
}

TEST_F(RuntimeTest, TheFirstUseDoesNotWaitForTheStream) {
  bool has_run = false;
  stream_.work.emplace_back([&] { has_run = true; });
  Must(Fill(kKernelRecipe, ScatteredRows(1200)));
  EXPECT_FALSE(has_run);
  EXPECT_EQ(Finished(), BytesOf(Make(kKernelRecipe, ScatteredRows(1200))));
}

TEST_F(RuntimeTest, AGraphCapturesTheFirstUseAndAnIndexArray) {
  BeginCapture();
  Must(Fill(kKernelRecipe, ScatteredRows(1200)));
  for (int replay = 0; replay < 2; ++replay) {
    EXPECT_EQ(Finished(), BytesOf(Make(kKernelRecipe, ScatteredRows(1200))));
    std::ranges::fill(out_, '#');
  }
}

TEST_F(RuntimeTest, WithScratchNothingIsAllocated) {
  std::vector<int64_t> scratch(1200);
  Must(Fill(kKernelRecipe, ScatteredRows(1200), std::as_writable_bytes(std::span(scratch))));
  EXPECT_EQ(Finished(), BytesOf(Make(kKernelRecipe, ScatteredRows(1200))));
  EXPECT_EQ(Cuda().allocations, 0);
}

TEST_F(RuntimeTest, ACopyIsRefusedWithoutHarmToTheCapture) {
  BeginCapture();
  EXPECT_TRUE(Fails(Fill(kCopiedRecipe), "cannot replay", absl::StatusCode::kFailedPrecondition));
  EXPECT_THAT(stream_.work, IsEmpty());
}

TEST_F(RuntimeTest, ACaptureOfAnotherStreamIsUnharmed) {
  Cuda().is_capture_under_way = true;
  Must(Fill(kCopiedRecipe));
  EXPECT_EQ(out_, BytesOf(Make(kCopiedRecipe)));
}

TEST_F(RuntimeTest, WithoutMemoryPoolsAnIndexedWindowIsCopied) {
  Cuda().has_memory_pools = false;
  Must(Fill(kKernelRecipe, ScatteredRows(9)));
  EXPECT_EQ(out_, BytesOf(Make(kKernelRecipe, ScatteredRows(9))));
}

TEST_F(RuntimeTest, ManagedMemoryIsFilledByTheCurrentGpuOrElseItsOwn) {
  buffer_gpu_ = stream_.gpu;
  Must(Fill(kCopiedRecipe));
  buffer_gpu_ = 63;
  Cuda().context_stack = {stream_.gpu};
  Must(Fill(kKernelRecipe));
  EXPECT_EQ(Finished(), BytesOf(Make(kKernelRecipe)));
  EXPECT_THAT(Cuda().gpus_with_context, ElementsAre(stream_.gpu));
}

TEST_F(RuntimeTest, HostMemoryIsRefusedBeforeAnyContextIsMade) {
  std::array<std::byte, 16> out{};
  Cuda().buffers = {{std::span(out).first(8), stream_.gpu}};
  EXPECT_TRUE(Fails(cuda::Fill(Open("float32[4]"), 0, out), "not all in a GPU's memory"));
  Must(cuda::Fill(Open("float32[4]"), 0, {}));
  EXPECT_THAT(Cuda().gpus_with_context, ElementsAre(stream_.gpu));
}

}  // namespace
}  // namespace tensorwell::test

// The real device, and the tests that only it can pass.

#include <cuda.h>
#include <dlfcn.h>

#include <array>
#include <thread>

#include "tensorwell/core/cuda.h"
#include "tensorwell/tests/core/cuda/fill_on_device.h"
#include "tensorwell/tests/support/core.h"
#include "tensorwell/tests/support/gpu_memory.h"

namespace tensorwell::test {

// The stream does not wait for the default one, so work that is put on another comes out of order.
std::string FillOnDevice(const Reader& reader, uint64_t first, std::string memory, size_t offset,
                         size_t size) {
  const GpuMemory<std::byte> on_gpu(memory.size());
  cudaStream_t stream = nullptr;
  MustCuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  MustCuda(cudaMemcpyAsync(on_gpu.data(), memory.data(), memory.size(), cudaMemcpyDefault, stream));
  Must(cuda::Fill(reader, first, {on_gpu.data() + offset, size}, stream));
  MustCuda(cudaMemcpyAsync(memory.data(), on_gpu.data(), memory.size(), cudaMemcpyDefault, stream));
  MustCuda(cudaStreamSynchronize(stream));
  MustCuda(cudaStreamDestroy(stream));
  return memory;
}

namespace {

// The next two need a process that has not used a GPU, so each starts its own.
void ExpectInNewProcess(bool (*holds)()) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(std::_Exit(holds() ? 0 : 1), ::testing::ExitedWithCode(0), "");
}

TEST(GpuTest, AGraphCapturesTheFirstUseAndAnIndexArray) {
  ExpectInNewProcess([] {
    const std::string recipe = "float32[5000,3] normal";
    const std::string wanted = BytesOf(Make(recipe, ScatteredRows(1200)));
    const GpuMemory<char> on_gpu(wanted.size());
    const auto out = std::as_writable_bytes(std::span(on_gpu.data(), on_gpu.bytes()));
    cudaStream_t stream = nullptr;
    MustCuda(cudaStreamCreate(&stream));
    MustCuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    Must(cuda::Fill(Open(recipe, ScatteredRows(1200)), 0, out, stream));
    const absl::Status copy = cuda::Fill(Open("float32[3600] gamma(2)"), 0, out, stream);
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    MustCuda(cudaStreamEndCapture(stream, &graph));
    MustCuda(cudaGraphInstantiate(&replay, graph, 0));
    for (int i = 0; i < 2; ++i) {
      MustCuda(cudaMemsetAsync(out.data(), 0, out.size(), stream));
      MustCuda(cudaGraphLaunch(replay, stream));
      if (!std::ranges::equal(on_gpu.Read(), wanted)) return false;
    }
    return absl::IsFailedPrecondition(copy);
  });
}

// With one GPU, this shows only that a new thread can fill, and gains no context.
TEST(GpuTest, OnlyTheBuffersGpuGetsAContext) {
  ExpectInNewProcess([] {
    int count = 0;
    MustCuda(cudaGetDeviceCount(&count));
    MustCuda(cudaSetDevice(count - 1));
    void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
    const auto get_context =
        reinterpret_cast<decltype(&cuCtxGetCurrent)>(dlsym(driver, "cuCtxGetCurrent"));
    const auto get_state = reinterpret_cast<decltype(&cuDevicePrimaryCtxGetState)>(
        dlsym(driver, "cuDevicePrimaryCtxGetState"));

    const GpuMemory<char> on_gpu(99);
    CUcontext context = nullptr;
    std::thread([&] {
      Must(cuda::Fill(Open("int8[99]"), 0, std::as_writable_bytes(std::span(on_gpu.data(), 99))));
      get_context(&context);
    }).join();
    unsigned flags = 0;
    int is_active = 0;
    return get_state(0, &flags, &is_active) == CUDA_SUCCESS && (count == 1 || is_active == 0) &&
           context == nullptr && std::ranges::equal(on_gpu.Read(), BytesOf(Make("int8[99]")));
  });
}

// Otherwise the other tests would pass on copies.
TEST(GpuTest, TheDeviceRunsTheKernels) { EXPECT_EQ(cuda::CheckKernels(), absl::OkStatus()); }

TEST(GpuTest, HostMemoryIsRefused) {
  std::array<std::byte, 16> out{};
  EXPECT_TRUE(Fails(cuda::Fill(Open("float32[4]"), 0, out), "not all in a GPU's memory"));
}

// Only a large fill has its threads take several steps.
TEST(GpuTest, LargeFillsHaveTheBytesOfTheCpu) {
  for (const char* recipe : {"float32[9000,4099] normal", "bfloat16[9000,4099] truncated_normal",
                             "float64[3000,4099] uniform offset=18446744073709000000",
                             "int8[19000,4099] uniform(-3,90)"}) {
    for (const char* window : {":", "1:", ":,:4096", "::2,5:3000"}) {
      const Reader reader = Open(recipe, window);
      const size_t size = reader.byte_size();
      EXPECT_TRUE(FillOnDevice(reader, 0, std::string(size, '#'), 0, size) ==
                  BytesOf(Make(recipe, window)))
          << recipe << ", window " << window;
    }
  }
}

TEST(GpuTest, IndicesPass32Bits) {
  const Reader reader = Open("uint8[5000000000] uniform(3,200)");
  const GpuMemory<std::byte> on_gpu(reader.byte_size());
  Must(cuda::Fill(reader, 0, {on_gpu.data(), on_gpu.bytes()}));
  std::string end(1000, '\0');
  MustCuda(cudaMemcpy(end.data(), on_gpu.data() + on_gpu.bytes() - end.size(), end.size(),
                      cudaMemcpyDefault));
  EXPECT_EQ(end, BytesOf(Make(reader.generator().recipe(), "-1000:")));
}

}  // namespace
}  // namespace tensorwell::test

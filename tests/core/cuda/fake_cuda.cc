#include "tensorwell/tests/core/cuda/fake_cuda.h"

#include <cuda.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <utility>

struct CUctx_st {
  int gpu;
};

namespace tensorwell::test {
namespace {

// A runtime call that needs a context makes GPU 0's, if the thread has none.
int UseContext() {
  if (Cuda().context_stack.empty()) {
    Cuda().gpus_with_context.insert(0);
    Cuda().context_stack.push_back(0);
  }
  return Cuda().context_stack.back();
}

// For the calls that a capture cannot record.
cudaError_t CheckOutsideCapture(cudaStream_t stream) {
  const bool is_relaxed = Cuda().capture_mode == cudaStreamCaptureModeRelaxed;
  const bool is_captured = stream != nullptr && stream->is_capturing;
  if (!is_captured && (!Cuda().is_capture_under_way || is_relaxed)) return cudaSuccess;
  Cuda().is_capture_invalid = true;
  return cudaErrorStreamCaptureUnsupported;
}

CUcontext PrimaryContext(int gpu) {
  static std::map<int, CUctx_st> contexts;
  return &contexts.try_emplace(gpu, CUctx_st{gpu}).first->second;
}

}  // namespace

FakeCuda& Cuda() {
  static FakeCuda cuda;
  return cuda;
}

cudaError_t AddWork(cudaStream_t stream, std::function<void()> work) {
  if (UseContext() != stream->gpu) return cudaErrorInvalidResourceHandle;
  stream->work.push_back(std::move(work));
  return cudaSuccess;
}

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorName(cudaError_t /*error*/) { return "cudaError"; }
const char* cudaGetErrorString(cudaError_t /*error*/) { return "an error"; }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 64;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* gpu) {
  *gpu = Cuda().context_stack.empty() ? 0 : Cuda().context_stack.back();
  return cudaSuccess;
}

cudaError_t cudaInitDevice(int gpu, unsigned /*device_flags*/, unsigned /*flags*/) {
  Cuda().gpus_with_context.insert(gpu);
  return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  UseContext();
  std::swap(*mode, Cuda().capture_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = new CUstream_st{.gpu = UseContext(), .work = {}};
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  UseContext();
  *status = stream->is_capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (const cudaError_t error = CheckOutsideCapture(stream); error != cudaSuccess) return error;
  for (const auto& work : std::exchange(stream->work, {})) work();
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return AddWork(stream, [=] { std::memcpy(to, from, bytes); });
}

// The memory lasts as long as the work, and holds nothing of use each time that is run.
cudaError_t cudaMallocAsync(void** memory, size_t bytes, cudaStream_t stream) {
  if (!Cuda().has_memory_pools) return cudaErrorNotSupported;
  const auto held = std::make_shared<std::vector<std::byte>>(bytes);
  *memory = held->data();
  ++Cuda().allocations;
  return AddWork(stream, [held] { std::ranges::fill(*held, std::byte{0x55}); });
}

cudaError_t cudaFreeAsync(void* /*memory*/, cudaStream_t /*stream*/) {
  ++Cuda().frees;
  return cudaSuccess;
}

CUresult cuGetErrorName(CUresult /*error*/, const char** name) {
  *name = "CUDA_ERROR";
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* names, void** values,
                                CUdeviceptr address) {
  const auto found = std::ranges::find_if(Cuda().buffers, [&](const FakeCuda::Buffer& buffer) {
    return address - reinterpret_cast<CUdeviceptr>(buffer.bytes.data()) < buffer.bytes.size();
  });
  for (unsigned i = 0; i < count; ++i) {
    int& value = *static_cast<int*>(values[i]) = 0;
    if (found == Cuda().buffers.end()) continue;
    if (names[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) value = CU_MEMORYTYPE_DEVICE;
    if (names[i] == CU_POINTER_ATTRIBUTE_IS_MANAGED) value = found->is_managed ? 1 : 0;
    if (names[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) value = found->gpu;
  }
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  if (Cuda().context_stack.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  *device = Cuda().context_stack.back();
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  if (stream == nullptr && Cuda().context_stack.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  *context = PrimaryContext(stream == nullptr ? Cuda().context_stack.back() : stream->gpu);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  Cuda().gpus_with_context.insert(device);
  ++Cuda().retained_contexts;
  *context = PrimaryContext(device);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice /*device*/) {
  --Cuda().retained_contexts;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  Cuda().context_stack.push_back(context->gpu);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  *context = PrimaryContext(Cuda().context_stack.back());
  Cuda().context_stack.pop_back();
  return CUDA_SUCCESS;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

}  // namespace tensorwell::test

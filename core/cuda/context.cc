// This uses the driver's stack of contexts. The runtime's cudaSetDevice cannot be undone on a
// thread that had no context: going back to GPU 0 would make one there, of hundreds of MiB.

#include "tensorwell/core/cuda/context.h"

#include <cuda.h>
#include <dlfcn.h>

#include <array>

#include "absl/cleanup/cleanup.h"
#include "absl/status/statusor.h"
#include "tensorwell/core/cuda.h"
#include "tensorwell/core/cuda/errors.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::gpu {
namespace {

// Looked up when first needed, so that programs start without a driver.
struct Driver {
  template <class Function>
  Function* Find(const char* name) {
    void* const function = library == nullptr ? nullptr : dlsym(library, name);
    is_whole &= function != nullptr;
    return reinterpret_cast<Function*>(function);
  }

  absl::Status Check(CUresult result, std::string_view action) const {
    if (result == CUDA_SUCCESS) return absl::OkStatus();
    const char* name = nullptr;
    get_error_name(result, &name);
    return absl::UnavailableError(
        FormatText("CUDA cannot %s: %s", action, name == nullptr ? "unknown error" : name));
  }

  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  bool is_whole = true;
#define TW_DRIVER_FUNCTION(member, name) decltype(&(name)) member = Find<decltype(name)>(#name)
  TW_DRIVER_FUNCTION(get_error_name, cuGetErrorName);
  TW_DRIVER_FUNCTION(get_pointer_attributes, cuPointerGetAttributes);
  TW_DRIVER_FUNCTION(get_stream_context, cuStreamGetCtx);
  TW_DRIVER_FUNCTION(get_device, cuDeviceGet);
  TW_DRIVER_FUNCTION(get_current_device, cuCtxGetDevice);
  TW_DRIVER_FUNCTION(retain_primary, cuDevicePrimaryCtxRetain);
  TW_DRIVER_FUNCTION(release_primary, cuDevicePrimaryCtxRelease_v2);
  TW_DRIVER_FUNCTION(push, cuCtxPushCurrent_v2);
  TW_DRIVER_FUNCTION(pop, cuCtxPopCurrent_v2);
#undef TW_DRIVER_FUNCTION
};

absl::StatusOr<const Driver*> StartDriver() {
  TW_RETURN_IF_ERROR(cuda::CheckAvailable());
  static const Driver kDriver;
  if (!kDriver.is_whole) return absl::UnavailableError("CUDA cannot load libcuda.so.1");
  return &kDriver;
}

absl::Status InCurrentContext(const Driver& driver, UseOfGpu use) {
  CUdevice device = 0;
  TW_RETURN_IF_ERROR(driver.Check(driver.get_current_device(&device), "find a device"));
  // By default, a capture on any thread forbids this one to allocate, or to wait for any stream.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  TW_RETURN_IF_ERROR(Check(cudaThreadExchangeStreamCaptureMode(&mode), "set the capture mode"));
  const absl::Cleanup restore = [&] { cudaThreadExchangeStreamCaptureMode(&mode); };
  return use(device);
}

absl::Status InContext(const Driver& driver, CUcontext context, UseOfGpu use) {
  TW_RETURN_IF_ERROR(driver.Check(driver.push(context), "use the device"));
  const absl::Cleanup pop = [&] { driver.pop(&context); };
  return InCurrentContext(driver, use);
}

absl::Status OnGpu(const Driver& driver, int ordinal, UseOfGpu use) {
  CUdevice device = 0;
  CUdevice current = 0;
  TW_RETURN_IF_ERROR(driver.Check(driver.get_device(&device, ordinal), "find a device"));
  if (driver.get_current_device(&current) == CUDA_SUCCESS && current == device) {
    return InCurrentContext(driver, use);
  }
  // The runtime then holds the context too, so that it outlives the release below.
  TW_RETURN_IF_ERROR(Check(cudaInitDevice(ordinal, 0, 0), "use the device"));
  CUcontext context = nullptr;
  TW_RETURN_IF_ERROR(driver.Check(driver.retain_primary(&context, device), "use the device"));
  const absl::Cleanup release = [&] { driver.release_primary(device); };
  return InContext(driver, context, use);
}

}  // namespace

absl::Status OnGpuOfBuffer(std::span<const std::byte> buffer, UseOfGpu use) {
  TW_ASSIGN_OR_RETURN(const Driver* const driver, StartDriver());
  std::array names = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  unsigned type = 0;
  unsigned is_managed = 0;
  int ordinal = 0;
  std::array<void*, names.size()> values = {&type, &is_managed, &ordinal};
  for (const std::byte* end : {&buffer.back(), &buffer.front()}) {
    TW_RETURN_IF_ERROR(
        driver->Check(driver->get_pointer_attributes(names.size(), names.data(), values.data(),
                                                     reinterpret_cast<CUdeviceptr>(end)),
                      "look up the buffer"));
    if (type != CU_MEMORYTYPE_DEVICE && is_managed == 0) {
      return Invalid(
          "the buffer of %d bytes is not all in a GPU's memory; for the host's, use Reader::Fill",
          buffer.size());
    }
  }
  CUdevice current = 0;
  if (is_managed != 0 && driver->get_current_device(&current) == CUDA_SUCCESS) {
    return InCurrentContext(*driver, use);
  }
  return OnGpu(*driver, ordinal, use);
}

absl::Status OnGpuOfStream(cudaStream_t stream, UseOfGpu use) {
  TW_ASSIGN_OR_RETURN(const Driver* const driver, StartDriver());
  CUcontext context = nullptr;
  const CUresult result = driver->get_stream_context(stream, &context);
  if (result == CUDA_ERROR_INVALID_CONTEXT) {  // A default stream, on a thread with no context.
    int ordinal = 0;
    TW_RETURN_IF_ERROR(Check(cudaGetDevice(&ordinal), "find a device"));
    return OnGpu(*driver, ordinal, use);
  }
  TW_RETURN_IF_ERROR(driver->Check(result, "look up the stream"));
  return InContext(*driver, context, use);
}

}  // namespace tensorwell::internal::gpu

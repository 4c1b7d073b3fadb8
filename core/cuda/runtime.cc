#include <cuda_runtime_api.h>

#include "absl/cleanup/cleanup.h"
#include "tensorwell/core/cuda.h"
#include "tensorwell/core/cuda/fill.h"
#include "tensorwell/core/cuda/launch.h"
#include "tensorwell/core/cuda/planning.h"
#include "tensorwell/core/status.h"

namespace tensorwell::cuda {
namespace {

absl::StatusCode CodeOf(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation:
      return absl::StatusCode::kResourceExhausted;
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorJitCompilerNotFound:
    case cudaErrorJitCompilationDisabled:
      return absl::StatusCode::kUnimplemented;
    default:
      return absl::StatusCode::kUnavailable;
  }
}

absl::Status Check(cudaError_t error, std::string_view action) {
  if (error == cudaSuccess) return absl::OkStatus();
  // It is reported here, and must not turn up again in the caller's own checks.
  static_cast<void>(cudaGetLastError());
  return {CodeOf(error), absl::StrFormat("CUDA cannot %s: %s (%s)", action,
                                         cudaGetErrorString(error), cudaGetErrorName(error))};
}

// Its device must be the current one.
class CudaDevice final : public internal::gpu::Device {
 public:
  CudaDevice(int id, cudaStream_t stream) : id_(id), stream_(stream) {}

  int id() const override { return id_; }

  absl::StatusOr<Memory> Allocate(size_t bytes) override {
    void* memory = nullptr;
    TW_RETURN_IF_ERROR(Check(cudaMalloc(&memory, bytes), "allocate memory"));
    return Memory(static_cast<std::byte*>(memory), [stream = stream_](std::byte* data) {
      // A failure of the stream stays, and the caller's next use of it reports it.
      cudaStreamSynchronize(stream);
      cudaFree(data);
    });
  }

  absl::Status Launch(const internal::gpu::Job& job) override {
    return Check(LaunchKernel(job, stream_), "launch a kernel");
  }

  absl::Status Write(std::span<const std::byte> from, std::byte* to) override {
    return Copy(to, from.data(), from.size(), cudaMemcpyHostToDevice);
  }

  absl::Status Read(const std::byte* from, std::span<std::byte> to) override {
    return Copy(to.data(), from, to.size(), cudaMemcpyDeviceToHost);
  }

 private:
  absl::Status Copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
    TW_RETURN_IF_ERROR(Check(cudaMemcpyAsync(to, from, bytes, kind, stream_), "copy"));
    return Check(cudaStreamSynchronize(stream_), "finish the stream's work");
  }

  int id_;
  cudaStream_t stream_;
};

// Managed memory belongs to no one device, and the current one fills it.
absl::StatusOr<int> DeviceOf(std::span<std::byte> out, int current) {
  if (out.empty()) return current;
  cudaPointerAttributes attributes{};
  for (const std::byte* end : {&out.back(), &out.front()}) {
    TW_RETURN_IF_ERROR(Check(cudaPointerGetAttributes(&attributes, end), "look up the buffer"));
    if (attributes.type != cudaMemoryTypeDevice && attributes.type != cudaMemoryTypeManaged) {
      return Invalid(
          "the buffer of %d bytes is not all in a GPU's memory; for the host's, use Reader::Fill",
          out.size());
    }
  }
  return attributes.type == cudaMemoryTypeDevice ? attributes.device : current;
}

}  // namespace

absl::Status CheckAvailable() {
  int count = 0;
  return Check(cudaGetDeviceCount(&count), "find a device");
}

absl::Status CheckKernels(CUstream_st* stream) {
  int current = 0;
  TW_RETURN_IF_ERROR(Check(cudaGetDevice(&current), "find a device"));
  CudaDevice device(current, stream);
  return internal::gpu::CheckKernels(device);
}

bool HasKernel(const Generator& generator) { return internal::gpu::LawOf(generator).has_value(); }

absl::Status Fill(const Reader& reader, uint64_t first, std::span<std::byte> out,
                  CUstream_st* stream, const ReadOptions& options) {
  int current = 0;
  TW_RETURN_IF_ERROR(Check(cudaGetDevice(&current), "find a device"));
  TW_ASSIGN_OR_RETURN(const int id, DeviceOf(out, current));
  if (id != current) TW_RETURN_IF_ERROR(Check(cudaSetDevice(id), "use the buffer's device"));
  const absl::Cleanup restore = [&] {
    if (id != current) cudaSetDevice(current);
  };
  CudaDevice device(id, stream);
  return internal::gpu::Fill(device, reader, first, out, options);
}

}  // namespace tensorwell::cuda

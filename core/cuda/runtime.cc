#include <cuda_runtime_api.h>

#include "absl/cleanup/cleanup.h"
#include "tensorwell/core/cuda.h"
#include "tensorwell/core/cuda/context.h"
#include "tensorwell/core/cuda/errors.h"
#include "tensorwell/core/cuda/fill.h"
#include "tensorwell/core/cuda/launch.h"
#include "tensorwell/core/cuda/planning.h"
#include "tensorwell/core/read/fill.h"
#include "tensorwell/core/status.h"

namespace tensorwell::cuda {
namespace {

using internal::gpu::Check;

absl::Status CopyAndWait(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                         cudaStream_t stream) {
  TW_RETURN_IF_ERROR(Check(cudaMemcpyAsync(to, from, bytes, kind, stream), "copy"));
  return Check(cudaStreamSynchronize(stream), "finish the stream's work");
}

// For use within the calls of context.h.
class CudaDevice final : public internal::gpu::Device {
 public:
  CudaDevice(int id, cudaStream_t stream) : id_(id), stream_(stream) {}

  int id() const override { return id_; }

  absl::StatusOr<Memory> Allocate(size_t bytes) override {
    void* memory = nullptr;
    TW_RETURN_IF_ERROR(Check(cudaMallocAsync(&memory, bytes, stream_), "allocate memory"));
    // A failure of the stream stays, and the caller's next use of it reports it.
    return Memory(static_cast<std::byte*>(memory),
                  [stream = stream_](std::byte* data) { cudaFreeAsync(data, stream); });
  }

  absl::Status Launch(const internal::gpu::Job& job) override {
    return Check(LaunchKernel(job, stream_), "launch a kernel");
  }

  absl::Status Send(const internal::gpu::PickBatch& batch) override {
    return Check(LaunchKernel(batch, stream_), "launch a kernel");
  }

  absl::Status Write(std::span<const std::byte> from, std::byte* to) override {
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    TW_RETURN_IF_ERROR(Check(cudaStreamIsCapturing(stream_, &capture), "use the stream"));
    if (capture != cudaStreamCaptureStatusNone) {
      return absl::FailedPreconditionError(
          "this tensor is copied from the CPU, which a CUDA graph cannot replay; fill it before "
          "the capture");
    }
    return CopyAndWait(to, from.data(), from.size(), cudaMemcpyHostToDevice, stream_);
  }

  absl::Status Probe(internal::gpu::Job job, std::span<std::byte> made) override {
    TW_RETURN_IF_ERROR(Check(internal::gpu::FindProbeMemory(&job.order.out), "load the kernels"));
    cudaStream_t own = nullptr;
    TW_RETURN_IF_ERROR(
        Check(cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking), "create a stream"));
    const absl::Cleanup destroy = [&] { cudaStreamDestroy(own); };
    TW_RETURN_IF_ERROR(Check(LaunchKernel(job, own), "launch a kernel"));
    return CopyAndWait(made.data(), job.order.out, made.size(), cudaMemcpyDeviceToHost, own);
  }

 private:
  int id_;
  cudaStream_t stream_;
};

}  // namespace

absl::Status CheckAvailable() {
  int count = 0;
  return Check(cudaGetDeviceCount(&count), "find a device");
}

absl::Status CheckKernels(CUstream_st* stream) {
  return internal::gpu::OnGpuOfStream(stream, [&](int id) {
    CudaDevice device(id, stream);
    return internal::gpu::CheckKernels(device);
  });
}

bool HasKernel(const Generator& generator) { return internal::gpu::LawOf(generator).has_value(); }

size_t ScratchBytes(const Reader& reader) { return internal::gpu::ScratchBytes(reader); }

absl::Status Fill(const Reader& reader, uint64_t first, std::span<std::byte> out,
                  CUstream_st* stream, const ReadOptions& options, std::span<std::byte> scratch) {
  if (out.empty()) return internal::RangeToFill(reader, first, 0).status();
  return internal::gpu::OnGpuOfBuffer(out, [&](int id) {
    CudaDevice device(id, stream);
    return internal::gpu::Fill(device, reader, first, out, options, scratch);
  });
}

}  // namespace tensorwell::cuda

#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "tensorwell/core/cuda/job.h"

namespace tensorwell::internal::gpu {

// One stream of one GPU, which does its work in order. runtime.cc has CUDA's; tests have their own.
// The stream may be capturing a graph. Only Write waits for it, and so only Write then fails.
class Device {
 public:
  // It serves the work that is added to the stream while it is held.
  using Memory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

  virtual ~Device() = default;

  // The same for all the streams of a GPU.
  virtual int id() const = 0;

  // UNIMPLEMENTED if this GPU cannot allocate in a stream's order.
  virtual absl::StatusOr<Memory> Allocate(size_t bytes) = 0;

  // UNIMPLEMENTED if the kernels were not compiled for this GPU.
  virtual absl::Status Launch(const Job& job) = 0;
  virtual absl::Status Send(const PickBatch& batch) = 0;

  // Returns once the bytes have arrived.
  virtual absl::Status Write(std::span<const std::byte> from, std::byte* to) = 0;

  // Runs a job of up to kProbeBytes now, apart from the stream, and puts its bytes in the host's
  // `made`. All the calls for a GPU use the same memory there, so they must not overlap.
  virtual absl::Status Probe(Job job, std::span<std::byte> made) = 0;
};

}  // namespace tensorwell::internal::gpu

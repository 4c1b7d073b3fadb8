#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "tensorwell/core/cuda/job.h"

namespace tensorwell::internal::gpu {

// One stream of one GPU, which does its work in order. runtime.cc has CUDA's; tests have their own.
class Device {
 public:
  // Freeing it waits for the stream.
  using Memory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

  virtual ~Device() = default;

  // The same for all the streams of a GPU.
  virtual int id() const = 0;

  virtual absl::StatusOr<Memory> Allocate(size_t bytes) = 0;

  // Does not wait. UNIMPLEMENTED if the kernels were not compiled for this GPU.
  virtual absl::Status Launch(const Job& job) = 0;

  // Both return once the bytes have arrived.
  virtual absl::Status Write(std::span<const std::byte> from, std::byte* to) = 0;
  virtual absl::Status Read(const std::byte* from, std::span<std::byte> to) = 0;
};

}  // namespace tensorwell::internal::gpu

#pragma once

#include <cstdint>

#include "tensorwell/core/cuda/device.h"

namespace tensorwell::test {

// A GPU played by this CPU: a launch runs every thread of its grid, in turn. Each has a new id.
class HostDevice : public internal::gpu::Device {
 public:
  HostDevice();

  int id() const override { return id_; }
  absl::StatusOr<Memory> Allocate(size_t bytes) override;
  absl::Status Launch(const internal::gpu::Job& job) override;
  absl::Status Send(const internal::gpu::PickBatch& batch) override;
  absl::Status Write(std::span<const std::byte> from, std::byte* to) override;
  absl::Status Probe(internal::gpu::Job job, std::span<std::byte> made) override;

  // A GPU's threads take several steps only for a tensor of megabytes.
  unsigned steps = 1;

  int launches = 0;
  size_t picks_sent = 0;
  size_t largest_write = 0;

 private:
  int id_;
};

}  // namespace tensorwell::test

#include "tensorwell/tests/core/cuda/host_device.h"

#include <algorithm>

#include "tensorwell/core/cuda/kernel.h"

namespace tensorwell::test {

using internal::gpu::Grid;

HostDevice::HostDevice() {
  static int count = 0;
  id_ = count++;
}

absl::StatusOr<HostDevice::Memory> HostDevice::Allocate(size_t bytes) {
  return Memory(new std::byte[bytes], [](const std::byte* data) { delete[] data; });
}

absl::Status HostDevice::Launch(const internal::gpu::Job& job) {
  ++launches;
  absl::Status status = absl::NotFoundError("no kernel was compiled for this job");
  WithKernel(job, [&](const auto& kernel) {
    const Grid grid = Grid::Covering(kernel.vector_count(), steps);
    const uint64_t threads = uint64_t{grid.blocks} * Grid::kBlockThreads;
    // A GPU promises no order. In this one, a thread that writes past its own bytes spoils others'.
    for (uint64_t thread = threads; thread-- > 0;) kernel.Run(grid, thread);
    status = absl::OkStatus();
  });
  return status;
}

absl::Status HostDevice::Send(const internal::gpu::PickBatch& batch) {
  picks_sent += batch.count;
  for (unsigned thread = 0; thread < batch.count; ++thread) batch.Run(thread);
  return absl::OkStatus();
}

absl::Status HostDevice::Write(std::span<const std::byte> from, std::byte* to) {
  largest_write = std::max(largest_write, from.size());
  std::ranges::copy(from, to);
  return absl::OkStatus();
}

absl::Status HostDevice::Probe(internal::gpu::Job job, std::span<std::byte> made) {
  if (made.size() > internal::gpu::kProbeBytes)
    return absl::OutOfRangeError("a probe is too large");
  job.order.out = made.data();
  return Launch(job);
}

}  // namespace tensorwell::test

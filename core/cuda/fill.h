#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tensorwell/core/chunks.h"
#include "tensorwell/core/cuda/device.h"

namespace tensorwell::internal::gpu {

// cuda::CheckKernels and cuda::Fill, on any device.
absl::Status CheckKernels(Device& device);
absl::Status Fill(Device& device, const Reader& reader, uint64_t first, std::span<std::byte> out,
                  const ReadOptions& options = {}, std::span<std::byte> scratch = {});

}  // namespace tensorwell::internal::gpu

#include "tensorwell/core/cuda/fill.h"
#include "tensorwell/core/cuda/kernel.h"
#include "tensorwell/tests/core/cuda/fill_on_device.h"
#include "tensorwell/tests/core/cuda/host_device.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell::test {

std::string FillOnDevice(const Reader& reader, uint64_t first, std::string memory, size_t offset,
                         size_t size) {
  static HostDevice device;
  device.steps = 1 + device.launches % internal::gpu::Grid::kMostSteps;
  const auto out = std::as_writable_bytes(std::span(memory)).subspan(offset, size);
  Must(internal::gpu::Fill(device, reader, first, out));
  return memory;
}

}  // namespace tensorwell::test

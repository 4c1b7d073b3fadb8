#include "tensorwell/core/cuda/fill.h"
#include "tensorwell/tests/core/cuda/fill_on_device.h"
#include "tensorwell/tests/core/cuda/host_device.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell::test {

std::string FillOnDevice(const Reader& reader, uint64_t first, std::string memory, size_t offset,
                         size_t size) {
  static HostDevice device;
  device.max_threads = device.launches % 2 == 0 ? UINT64_MAX : 7;
  const auto out = std::as_writable_bytes(std::span(memory)).subspan(offset, size);
  Must(internal::gpu::Fill(device, reader, first, out));
  return memory;
}

}  // namespace tensorwell::test

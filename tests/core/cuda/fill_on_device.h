#pragma once

#include <cstdint>
#include <string>

#include "tensorwell/core/generator.h"

namespace tensorwell::test {

// Puts `memory` on a device, aligned to 16 bytes, fills `size` bytes at `offset` of it, and returns
// it all. Each program links one definition: for the host, or for a real GPU.
std::string FillOnDevice(const Reader& reader, uint64_t first, std::string memory, size_t offset,
                         size_t size);

// Two axes of a window: an index array of `count` of the first 5,000 rows, and all the columns.
inline std::string ScatteredRows(int count) {
  std::string window = "[0";
  for (int i = 1; i < count; ++i) window += "," + std::to_string(i * 37 % 5000);
  return window + "],:";
}

}  // namespace tensorwell::test

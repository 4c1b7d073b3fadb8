#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tensorwell {

// A response's `checksum`: the XXH3-64 of its data, with AVX2 if the CPU has it.
uint64_t ChunkChecksum(std::span<const std::byte> data);

}  // namespace tensorwell

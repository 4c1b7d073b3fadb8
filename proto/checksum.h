#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tensorwell {

// A response's `checksum`: the XXH3-64 of its data, with the widest vectors that the CPU has.
uint64_t ChunkChecksum(std::span<const std::byte> data);

}  // namespace tensorwell

#pragma once

#include <cstddef>
#include <span>

// With small pages, the faults of a large new tensor take longer than making its values.
namespace tensorwell::internal {

inline constexpr size_t kHugePageBytes = size_t{2} << 20;

constexpr bool SuitsHugePages(size_t bytes) { return bytes >= 2 * kHugePageBytes; }

// Asks for them, if the size suits them. Call it before the memory is first written.
void PreferHugePages(std::span<std::byte> memory);

}  // namespace tensorwell::internal

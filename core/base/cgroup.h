#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

// The tightest limits on this process's cgroup (version 1 or 2) and its ancestors. `root` holds
// proc/ and sys/.
namespace tensorwell::internal {

// Rounded up to whole CPUs.
std::optional<int64_t> CgroupCpuLimit(const std::filesystem::path& root);

// In bytes.
std::optional<int64_t> CgroupMemoryLimit(const std::filesystem::path& root);

}  // namespace tensorwell::internal

#include "tensorwell/core/base/cgroup.h"

#include <algorithm>
#include <fstream>
#include <string>

#include "tensorwell/core/base/text.h"

namespace tensorwell::internal {
namespace {

using std::filesystem::path;

// Each gives 0 or less for no limit, which the files spell "max" or -1.

int64_t CpuLimitIn(const path& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : 0;
}

int64_t MemoryLimitIn(const path& folder) {
  int64_t bytes = 0;
  if (!(std::ifstream(folder / "memory.max") >> bytes)) {
    std::ifstream(folder / "memory.limit_in_bytes") >> bytes;
  }
  return bytes;
}

std::optional<int64_t> Tightest(const path& root, std::string_view controller,
                                int64_t (*limit_in)(const path&)) {
  std::optional<int64_t> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    Scanner scanner(line);  // ID:CONTROLLERS:PATH, with no controllers in version 2.
    scanner.TakeUntil(":");
    scanner.Take(':');
    const std::vector<std::string_view> controllers = SplitList(scanner.TakeUntil(":"));
    scanner.Take(':');
    if (!controllers.empty() && std::ranges::count(controllers, controller) == 0) continue;

    // A container may see its own group at the top of the mount, so every level is tried.
    const path mount = root / "sys/fs/cgroup" / (controllers.empty() ? "" : controller);
    for (path group = path(scanner.rest()).relative_path();; group = group.parent_path()) {
      const int64_t limit = limit_in(mount / group);
      if (limit > 0) tightest = std::min(limit, tightest.value_or(limit));
      if (group.empty()) break;
    }
  }
  return tightest;
}

}  // namespace

std::optional<int64_t> CgroupCpuLimit(const path& root) {
  return Tightest(root, "cpu", CpuLimitIn);
}

std::optional<int64_t> CgroupMemoryLimit(const path& root) {
  return Tightest(root, "memory", MemoryLimitIn);
}

}  // namespace tensorwell::internal

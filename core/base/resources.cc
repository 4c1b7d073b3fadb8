#include "tensorwell/core/resources.h"

#include <unistd.h>

#include <algorithm>
#include <string>

#include "absl/strings/cord.h"
#include "tensorwell/core/base/cgroup.h"
#include "tensorwell/core/base/os.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/status.h"

namespace tensorwell {

int AvailableCpuCount() {
  static const int64_t quota = internal::CgroupCpuLimit("/").value_or(INT64_MAX);
  return static_cast<int>(std::min<int64_t>(internal::AllowedCpuCount(), quota));
}

constexpr char kOutOfMemoryPayload[] = "tensorwell/out-of-memory";

absl::Status OutOfMemory(std::string_view message) {
  absl::Status status = absl::ResourceExhaustedError(std::string(message));
  status.SetPayload(kOutOfMemoryPayload, absl::Cord());
  return status;
}

bool IsOutOfMemory(const absl::Status& status) {
  return status.GetPayload(kOutOfMemoryPayload).has_value();
}

absl::Status CheckFitsInMemory(uint64_t bytes) {
  if (bytes <= uint64_t{1} << 20) return absl::OkStatus();  // Not worth reading files for.
  static const auto limit = static_cast<uint64_t>(
      std::min<int64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                        internal::CgroupMemoryLimit("/").value_or(INT64_MAX)));
  if (bytes <= limit) return absl::OkStatus();
  return OutOfMemory(
      FormatText("%s do not fit in %s of memory; take a window, or read it in chunks",
                 FormatByteCount(bytes), FormatByteCount(limit)));
}

}  // namespace tensorwell

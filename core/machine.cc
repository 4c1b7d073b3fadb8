#include "tensorwell/core/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "hwy/targets.h"
#include "tensorwell/core/internal/cgroup.h"
#include "tensorwell/core/internal/text.h"
#include "tensorwell/core/internal/vector_target.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

// Best first. Asking Highway resets its choice of target, so it is asked only once.
const std::vector<int64_t>& UsableTargets() {
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

std::atomic<size_t> chosen_target = 0;

absl::Status ChooseTarget(std::string_view field, std::string_view name) {
  const std::vector<int64_t>& targets = UsableTargets();
  for (size_t i = 0; i < targets.size(); ++i) {
    if (!internal::SameName(hwy::TargetName(targets[i]), name)) continue;
    hwy::DisableTargets(targets[i] - 1);  // Better targets have lower bits.
    chosen_target = i;
    return absl::OkStatus();
  }
  return Invalid("%s is %s, which this CPU or build does not have; use one of %s", field,
                 Quote(name), internal::JoinNames(targets, hwy::TargetName));
}

int AffinityCount() {
#ifdef CPU_COUNT
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);
}

}  // namespace

std::string_view LibraryVersion() { return TENSORWELL_VERSION; }

int AvailableCpuCount() {
  static const int64_t quota = internal::CgroupCpuLimit("/").value_or(INT64_MAX);
  return static_cast<int>(std::min<int64_t>(AffinityCount(), quota));
}

absl::Status CheckFitsInMemory(uint64_t bytes) {
  if (bytes <= uint64_t{1} << 20) return absl::OkStatus();  // Not worth reading files for.
  static const auto limit = static_cast<uint64_t>(
      std::min<int64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                        internal::CgroupMemoryLimit("/").value_or(INT64_MAX)));
  if (bytes <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrFormat("%s do not fit in %s of memory; take a window, or read it in chunks",
                      FormatByteCount(bytes), FormatByteCount(limit)));
}

const absl::Status& internal::ApplyVectorTargetVariable() {
  static const absl::Status status = [] {
    constexpr const char* kVariable = "TENSORWELL_VECTOR_TARGET";
    const char* name = std::getenv(kVariable);
    return name == nullptr || *name == '\0' ? absl::OkStatus() : ChooseTarget(kVariable, name);
  }();
  return status;
}

std::string VectorTarget() {
  internal::ApplyVectorTargetVariable().IgnoreError();
  return hwy::TargetName(UsableTargets()[chosen_target]);
}

std::vector<std::string> VectorTargets() {
  std::vector<std::string> names;
  for (const int64_t target : UsableTargets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

absl::Status SetVectorTarget(std::string_view name) {
  internal::ApplyVectorTargetVariable().IgnoreError();
  return ChooseTarget("the vector target", name);
}

}  // namespace tensorwell

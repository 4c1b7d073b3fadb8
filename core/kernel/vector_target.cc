#include "tensorwell/core/vector_target.h"

#include <atomic>
#include <cstdlib>

#include "hwy/targets.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/kernel/target_variable.h"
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

}  // namespace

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

#include <algorithm>
#include <array>

#include "tensorwell/core/base/text.h"
#include "tensorwell/core/spec/distribution_signatures.h"
#include "tensorwell/core/spec/profile_signatures.h"
#include "tensorwell/core/spec/step_signatures.h"

namespace tensorwell {

using internal::ProfileSignature;
using internal::signatures::kProfiles;

std::span<const Signature> DistributionSignatures() { return internal::signatures::kDistributions; }

std::span<const Signature> StepSignatures() { return internal::signatures::kSteps; }

std::span<const Signature> ProfileSignatures() {
  static constexpr auto kSignatures = [] {
    std::array<Signature, std::size(kProfiles)> all;
    std::ranges::transform(kProfiles, all.begin(), &ProfileSignature::signature);
    return all;
  }();
  return kSignatures;
}

const ProfileSignature* internal::FindProfile(std::string_view name) {
  for (const ProfileSignature& profile : kProfiles) {
    if (SameName(profile.signature.name, name)) return &profile;
  }
  return nullptr;
}

}  // namespace tensorwell

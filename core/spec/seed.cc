#include "tensorwell/core/spec/seed.h"

#include <cstdint>

#include "tensorwell/core/spec/profile_signatures.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

const ProfileSignature* ProfileOf(const Spec& spec) {
  return spec.profile ? FindProfile(spec.profile->name) : nullptr;
}

}  // namespace

std::string FormatSeed(const Spec& spec) {
  return spec.negative_seed ? std::to_string(static_cast<int64_t>(spec.seed))
                            : std::to_string(spec.seed);
}

absl::Status CheckSeedSign(const Spec& spec) {
  const ProfileSignature* profile = ProfileOf(spec);
  if (!spec.negative_seed || (profile != nullptr && profile->seeds == Seeds::kSigned)) {
    return absl::OkStatus();
  }
  return Invalid("seed is %s, but %s takes no negative seed; give a whole number from 0 to %d",
                 Quote(FormatSeed(spec)),
                 profile != nullptr ? "profile " + std::string(profile->signature.name)
                                    : "tensorwell's own stream",
                 UINT64_MAX);
}

std::optional<std::string> WarnOfSeed(const Spec& spec) {
  const ProfileSignature* profile = ProfileOf(spec);
  if (spec.seed <= UINT32_MAX || profile == nullptr || profile->signature.name != "jax" ||
      spec.profile->Find("x64") != nullptr) {
    return std::nullopt;
  }
  return FormatText(
      "seed is %s, of which JAX keeps only the low 32 bits unless jax_enable_x64 is on; these are "
      "its values with that on, so give profile jax(x64=false) or jax(x64=true)",
      FormatSeed(spec));
}

}  // namespace tensorwell::internal

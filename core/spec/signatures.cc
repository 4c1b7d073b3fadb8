#include <algorithm>
#include <array>
#include <string>

#include "tensorwell/core/base/text.h"
#include "tensorwell/core/spec/profile_signatures.h"
#include "tensorwell/core/status.h"

namespace tensorwell {

using internal::ProfileSignature;
using internal::signatures::kProfiles;

std::string FormatSignature(const Signature& signature) {
  if (signature.parameters.empty()) return std::string(signature.name);
  const auto with_default = [](const Parameter& parameter) {
    if (parameter.style == Parameter::kRepeated) return FormatText("%s, ...", parameter.name);
    return FormatText("%s%s%s", parameter.name, parameter.default_text.empty() ? "" : "=",
                      parameter.default_text);
  };
  return FormatText("%s(%s)", signature.name,
                    internal::JoinNames(signature.parameters, with_default));
}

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

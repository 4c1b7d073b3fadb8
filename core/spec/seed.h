#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "tensorwell/core/spec.h"

// Seeds as the frameworks take them.
namespace tensorwell::internal {

// As it was written.
std::string FormatSeed(const Spec& spec);

// Refuses a negative seed, unless the profile's framework takes one.
absl::Status CheckSeedSign(const Spec& spec);

// A warning for a seed that gives other values than its user's script probably did.
std::optional<std::string> WarnOfSeed(const Spec& spec);

}  // namespace tensorwell::internal

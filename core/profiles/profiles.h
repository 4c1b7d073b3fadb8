#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "tensorwell/core/internal/source.h"
#include "tensorwell/core/spec.h"

namespace tensorwell::internal {

// Compiles a spec that names a profile, and spells out its defaults (distribution, parameters,
// options, engine) in place. The caller has checked the version, dtype and shape, turned a name
// into a stream, and passed the profile and any distribution through CheckCall.
absl::StatusOr<Source> CompileProfile(Spec& spec, uint64_t scalar_count);

}  // namespace tensorwell::internal

#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "tensorwell/core/kernel/source.h"
#include "tensorwell/core/spec.h"

// Other frameworks' tensors. docs/reference/operations.md says how closely each matches, and
// docs/spec/profiles.md defines it. Exact or close, its bytes are the same on every CPU.
namespace tensorwell::internal {

// Compiles a spec that names a profile, and spells out its defaults (distribution, parameters,
// options, engine) in place. The caller has checked the version, dtype and shape, turned a name
// into a stream, and passed the profile and any distribution through CheckCall.
absl::StatusOr<Source> CompileProfile(Spec& spec, uint64_t scalar_count);

// Refuses a profile that has no offset, and so cannot say where a second draw starts.
absl::Status CheckHasSuccessiveDraws(const Profile& profile);

// That, and then some dtype that the profile has, for an empty tensor that checks a cursor's start.
absl::StatusOr<DType> DTypeForCursor(const Profile& profile);

// A resolved profile, with the options that say what is left over at `place`.
Profile WithLeftovers(Profile profile, const Place& place);

}  // namespace tensorwell::internal

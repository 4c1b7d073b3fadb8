#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "tensorwell/core/kernel/source.h"
#include "tensorwell/core/spec.h"

namespace tensorwell::internal {

struct Compiled {
  Source source;
  uint64_t element_count = 0;
};

// The one place where a spec is validated. Spells out its defaults in place.
absl::StatusOr<Compiled> Compile(Spec& spec);

}  // namespace tensorwell::internal

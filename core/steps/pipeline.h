#pragma once

#include "absl/status/statusor.h"
#include "tensorwell/core/distributions/sampler.h"
#include "tensorwell/core/kernel/source.h"
#include "tensorwell/core/spec.h"

namespace tensorwell::internal {

// What the spec's distribution makes: its own tensor, unless that is packed or quantised. The
// distribution, if it has one, has been through CheckDistribution.
absl::StatusOr<Target> FindTarget(Spec& spec);

// Checks the distribution and steps of a spec for Philox or Threefry, spells out their defaults,
// and chains their sources.
absl::StatusOr<Source> CompilePipeline(Spec& spec);

}  // namespace tensorwell::internal

#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/distributions/row.h"
#include "tensorwell/core/distributions/sampler.h"
#include "tensorwell/core/kernel/source.h"
#include "tensorwell/core/spec.h"

namespace tensorwell::internal {

// What the spec's distribution makes: its own tensor, unless that is packed or quantised. The
// distribution, if it has one, has been through CheckDistribution.
absl::StatusOr<Target> FindTarget(Spec& spec);

// Checks the distribution and steps of a spec for Philox or Threefry, spells out their defaults,
// and chains their sources.
absl::StatusOr<Source> CompilePipeline(Spec& spec, const OperandInputs& operands);

// These three combine the rows of a generator's distribution and of its steps.

// Whether the values depend on the spec's stream and offset.
bool UsesCounters(const Distribution& distribution);

// It must have no operands; see Magnitude.
Magnitude MagnitudeBound(const Distribution& distribution);

// In the order of the steps.
std::vector<SharedLengths> LengthsOfSteps(const Distribution& distribution, const Target& target);

}  // namespace tensorwell::internal

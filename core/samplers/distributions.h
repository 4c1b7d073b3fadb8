#pragma once

#include <cstdint>
#include <memory>

#include "tensorwell/core/samplers/sampler.h"

namespace tensorwell::internal {

// Each is defined in the file of its name.
extern const DistributionEntry kBits, kUniform, kBernoulli, kNormal, kConstant, kTruncatedNormal,
    kExponential, kLogUniform, kGamma, kBeta, kPoisson, kCategorical, kPermutation;

// `uniform`, for an integer or string dtype.
SamplerOr NewUniformIntegerSampler(Request& request);

// What a spec with no distribution gets: a range that is safe as a model's test input.
Distribution DefaultDistribution(DType dtype);

// Checks the spec's distribution, which has been through CheckCall, and spells out its defaults.
absl::StatusOr<Source> CompileDistribution(Spec& spec, uint64_t scalar_count,
                                           std::unique_ptr<const Planes> planes);

}  // namespace tensorwell::internal

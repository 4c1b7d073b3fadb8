#pragma once

#include <cstdint>
#include <memory>

#include "tensorwell/core/distributions/sampler.h"

namespace tensorwell::internal {

// Each checks its parameters and makes a sampler, in the file of its name.
SamplerOr NewBitsSampler(SamplerContext& context);
SamplerOr NewUniformSampler(SamplerContext& context);
SamplerOr NewBernoulliSampler(SamplerContext& context);
SamplerOr NewNormalSampler(SamplerContext& context);
SamplerOr NewConstantSampler(SamplerContext& context);
SamplerOr NewTruncatedNormalSampler(SamplerContext& context);
SamplerOr NewExponentialSampler(SamplerContext& context);
SamplerOr NewLogUniformSampler(SamplerContext& context);
SamplerOr NewGammaSampler(SamplerContext& context);
SamplerOr NewBetaSampler(SamplerContext& context);
SamplerOr NewPoissonSampler(SamplerContext& context);
SamplerOr NewCategoricalSampler(SamplerContext& context);
SamplerOr NewPermutationSampler(SamplerContext& context);

// `uniform`, for an integer or string dtype.
SamplerOr NewUniformIntegerSampler(SamplerContext& context);

// What a spec with no distribution gets: a range that is safe as a model's test input.
Distribution DefaultDistribution(DType dtype);

// Checks the spec's distribution, which has been through CheckCall, and spells out its defaults.
absl::StatusOr<Source> CompileDistribution(Spec& spec, uint64_t scalar_count,
                                           std::unique_ptr<const Planes> planes);

}  // namespace tensorwell::internal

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
SamplerOr NewChoiceSampler(SamplerContext& context);
SamplerOr NewIotaSampler(SamplerContext& context);
SamplerOr NewLognormalSampler(SamplerContext& context);
SamplerOr NewBinomialSampler(SamplerContext& context);
SamplerOr NewZipfSampler(SamplerContext& context);
SamplerOr NewDirichletSampler(SamplerContext& context);
SamplerOr NewLengthsSampler(SamplerContext& context);

// `uniform`, for an integer or string dtype; and for any dtype where a bound is a tensor.
SamplerOr NewUniformIntegerSampler(SamplerContext& context);
SamplerOr NewUniformEachSampler(SamplerContext& context);

// What `make` gives for a float dtype, and that rounded for an integer one.
SamplerOr NewRoundedSampler(SamplerContext& context, SamplerOr (*make)(SamplerContext&));

// `lengths`, ready to sample, for a dtype that holds `greatest`.
SamplerOr NewLengths(uint64_t seed, std::string_view name, uint64_t least, uint64_t greatest,
                     DType dtype);

// What a spec with no distribution gets: a range that is safe as a model's test input.
Distribution DefaultDistribution(DType dtype);

// Checks the distribution, which has been through CheckCall, and spells out its defaults.
// Its steps, and attaching words, are left to the caller.
SamplerOr CompileDistribution(Distribution& distribution, const Target& target);

}  // namespace tensorwell::internal

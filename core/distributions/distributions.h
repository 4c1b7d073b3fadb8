#pragma once

#include <cstdint>
#include <memory>

#include "tensorwell/core/distributions/row.h"
#include "tensorwell/core/distributions/sampler.h"

// The samplers that other operations are built on, and the way from a call to its sampler.
namespace tensorwell::internal {

// `normal`, for a float dtype.
SamplerOr NewNormalSampler(SamplerContext& context);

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

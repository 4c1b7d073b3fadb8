#include "tensorwell/core/distributions/distributions.h"

#include <algorithm>

#include "tensorwell/core/spec/distribution_signatures.h"

namespace tensorwell::internal {
namespace {

struct Factory {
  std::string_view name;
  SamplerOr (*make)(SamplerContext& context);
};

constexpr Factory kFactories[] = {
    {"bits", NewBitsSampler},
    {"uniform", NewUniformSampler},
    {"bernoulli", NewBernoulliSampler},
    {"normal", NewNormalSampler},
    {"constant", NewConstantSampler},
    {"truncated_normal", NewTruncatedNormalSampler},
    {"exponential", NewExponentialSampler},
    {"log_uniform", NewLogUniformSampler},
    {"gamma", NewGammaSampler},
    {"beta", NewBetaSampler},
    {"poisson", NewPoissonSampler},
    {"categorical", NewCategoricalSampler},
    {"permutation", NewPermutationSampler},
};
static_assert(std::ranges::equal(kFactories, signatures::kDistributions, {}, &Factory::name,
                                 &Signature::name));

}  // namespace

Distribution DefaultDistribution(DType dtype) {
  if (dtype == DType::kBool) return {"bernoulli"};
  if (dtype.is_string()) return {"uniform"};
  return {"uniform", {{"low", dtype.row().default_low}, {"high", dtype.row().default_high}}};
}

absl::StatusOr<Source> CompileDistribution(Spec& spec, uint64_t scalar_count,
                                           std::unique_ptr<const Planes> planes) {
  Distribution& distribution = *spec.distribution;
  const Factory* factory = std::ranges::find(kFactories, distribution.name, &Factory::name);
  SamplerContext context(distribution, spec.dtype, spec.shape, scalar_count);
  TW_ASSIGN_OR_RETURN(std::unique_ptr<Sampler> sampler, factory->make(context));
  SortArguments(signatures::kDistributions[factory - kFactories], distribution);
  const absl::uint128 next_counter = planes->CounterAfter(sampler->CountWords(scalar_count));
  sampler->Attach(std::move(planes));
  return Source{.tiles = std::move(sampler), .next_counter = next_counter};
}

}  // namespace tensorwell::internal

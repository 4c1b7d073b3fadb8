#include "tensorwell/core/samplers/distributions.h"

#include <algorithm>
#include <array>

namespace tensorwell {
namespace internal {
namespace {

constexpr std::array kEntries = {
    &kBits,        &kUniform,    &kBernoulli, &kNormal, &kConstant, &kTruncatedNormal,
    &kExponential, &kLogUniform, &kGamma,     &kBeta,   &kPoisson,  &kCategorical,
    &kPermutation};

Distribution Uniform(Number low, Number high) {
  return {"uniform", {{"low", low}, {"high", high}}};
}

}  // namespace

Distribution DefaultDistribution(DType dtype) {
  if (dtype == DType::kBool) return {"bernoulli"};
  if (dtype == DType::kInt8) return Uniform(-127, 128);
  if (dtype == DType::kUint8) return Uniform(0, 255);
  if (dtype.is_string()) return {"uniform"};
  return dtype.is_integer() ? Uniform(0, 100) : Uniform(-0.5, 0.5);
}

absl::StatusOr<Source> CompileDistribution(Spec& spec, uint64_t scalar_count,
                                           std::unique_ptr<const Planes> planes) {
  Distribution& distribution = *spec.distribution;
  const DistributionEntry* entry = *std::ranges::find(
      kEntries, distribution.name, [](const DistributionEntry* e) { return e->signature.name; });
  Request request(distribution, spec.dtype, spec.shape, scalar_count);
  TW_ASSIGN_OR_RETURN(std::unique_ptr<Sampler> sampler, entry->make(request));
  SortArguments(entry->signature, distribution);
  const absl::uint128 next_counter = planes->CounterAfter(sampler->CountWords(scalar_count));
  sampler->Attach(std::move(planes));
  return Source{.tiles = std::move(sampler), .next_counter = next_counter};
}

}  // namespace internal

std::span<const Signature> DistributionSignatures() {
  static const auto signatures = [] {
    std::array<Signature, internal::kEntries.size()> all;
    std::ranges::transform(internal::kEntries, all.begin(),
                           &internal::DistributionEntry::signature);
    return all;
  }();
  return signatures;
}

}  // namespace tensorwell

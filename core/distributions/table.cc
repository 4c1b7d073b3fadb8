#include <functional>
#include <span>

#include "tensorwell/core/distributions/row.h"

namespace tensorwell {
namespace internal {

// Every distribution, in the order of the docs. Each is defined in its own file.
// clang-format off
#define TW_DISTRIBUTION_ROWS \
  kBitsDistribution, \
  kUniformDistribution, \
  kBernoulliDistribution, \
  kNormalDistribution, \
  kConstantDistribution, \
  kTruncatedNormalDistribution, \
  kExponentialDistribution, \
  kLogUniformDistribution, \
  kGammaDistribution, \
  kBetaDistribution, \
  kPoissonDistribution, \
  kCategoricalDistribution, \
  kPermutationDistribution, \
  kChoiceDistribution, \
  kIotaDistribution, \
  kLognormalDistribution, \
  kBinomialDistribution, \
  kZipfDistribution, \
  kDirichletDistribution, \
  kLengthsDistribution, \
  kDistinctDistribution, \
  kPartitionDistribution, \
  kCastDistribution, \
  kTakeDistribution, \
  kConcatDistribution, \
  kTransposeDistribution, \
  kReshapeDistribution, \
  kTopDistribution, \
  kArgtopDistribution, \
  kOffsetsDistribution, \
  kCountDistribution, \
  kSwizzleDistribution
// clang-format on

extern const DistributionRow TW_DISTRIBUTION_ROWS;
constexpr std::reference_wrapper<const DistributionRow> kDistributionRows[] = {
    TW_DISTRIBUTION_ROWS};

const DistributionRow& RowOfDistribution(const Distribution& distribution) {
  return RowNamed(kDistributionRows, distribution.name);
}

}  // namespace internal

std::span<const Signature> DistributionSignatures() {
  static const auto kSignatures = internal::SignaturesOf(internal::kDistributionRows);
  return kSignatures;
}

}  // namespace tensorwell

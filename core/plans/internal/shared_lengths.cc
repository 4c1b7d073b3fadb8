#include "tensorwell/core/plans/internal/shared_lengths.h"

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "tensorwell/core/status.h"
#include "tensorwell/core/steps/pipeline.h"

namespace tensorwell::internal {
namespace {

constexpr std::array<std::string_view, 4> kLengthsTraits = {"the seed", "min", "the longest length",
                                                            "the number of rows"};

// A `pad` step or a `lengths` distribution, with all that its lengths depend on.
struct LengthsUser {
  const PlannedTensor* tensor;
  std::string name;
  std::array<uint64_t, kLengthsTraits.size()> traits;
};

std::vector<LengthsUser> LengthsUsersIn(const PlannedTensor& tensor) {
  Spec spec = tensor.generator.spec();
  std::vector<LengthsUser> users;
  if (!spec.distribution || spec.profile || tensor.byte_size == 0) return users;
  const absl::StatusOr<Target> target = FindTarget(spec);
  if (!target.ok()) return users;
  const auto add = [&](const SharedLengths& lengths) {
    const uint64_t rows = CountElements(lengths.shape).value_or(0);
    users.push_back({&tensor, lengths.name, {spec.seed, lengths.least, lengths.greatest, rows}});
  };
  if (const auto own = RowOfDistribution(*spec.distribution).lengths) {
    add(own(*spec.distribution, target->shape));
  }
  for (const SharedLengths& lengths : LengthsOfSteps(*spec.distribution, *target)) add(lengths);
  return users;
}

// Empty if they agree.
std::string DescribeDisagreement(const LengthsUser& a, const LengthsUser& b) {
  for (size_t i = 0; i < kLengthsTraits.size(); ++i) {
    if (a.traits[i] == b.traits[i]) continue;
    return absl::StrFormat(
        "tensors %s and %s both use the lengths %s, but disagree on them, as %s is %d and %d; make "
        "it the same, or give one its own name for its lengths",
        Quote(a.tensor->name), Quote(b.tensor->name), Quote(a.name), kLengthsTraits[i], a.traits[i],
        b.traits[i]);
  }
  return "";
}

}  // namespace

std::vector<std::string> FindDisagreeingLengths(std::span<const PlannedTensor> tensors) {
  std::map<std::pair<std::string, uint64_t>, LengthsUser> first_users;
  std::set<std::string> warnings;
  for (const PlannedTensor& tensor : tensors) {
    for (const LengthsUser& user : LengthsUsersIn(tensor)) {
      // Tensors that choose no name, and have different seeds, are not meant to agree.
      const uint64_t seed = user.name == "default" ? tensor.generator.spec().seed : 0;
      const LengthsUser& first = first_users.try_emplace({user.name, seed}, user).first->second;
      if (std::string warning = DescribeDisagreement(first, user); !warning.empty()) {
        warnings.insert(std::move(warning));
      }
    }
  }
  return {warnings.begin(), warnings.end()};
}

}  // namespace tensorwell::internal

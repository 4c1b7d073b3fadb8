#include "tensorwell/core/datasets/internal/overlap.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "absl/numeric/int128.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

// Tensors can share words only under one engine, seed and profile.
using Sequence = std::tuple<Engine, uint64_t, std::string>;

// The counters from `first` to `last`, inclusive.
struct Claim {
  absl::uint128 first;
  absl::uint128 last;
  const PlannedTensor* tensor;
};

void AddClaims(const PlannedTensor& tensor, std::map<Sequence, std::vector<Claim>>& sequences) {
  const Spec& spec = tensor.generator.spec();
  if (tensor.byte_size == 0 || (spec.distribution && spec.distribution->name == "constant")) return;
  std::vector<Claim>& claims = sequences[{spec.engine.value_or(Engine::kPhilox4x32), spec.seed,
                                          spec.profile ? FormatProfile(*spec.profile) : ""}];
  const Counter next = tensor.generator.next_counter();
  const absl::uint128 first = absl::MakeUint128(spec.stream, spec.counter_offset);
  const absl::uint128 end = absl::MakeUint128(next.stream, next.offset);
  if (end >= first) {
    // A profile may be unable to tell where it ends, but draws its first word at least.
    claims.push_back({first, end == first ? first : end - 1, &tensor});
    return;
  }
  claims.push_back({first, absl::Uint128Max(), &tensor});  // The counter wraps.
  if (end != 0) claims.push_back({0, end - 1, &tensor});
}

}  // namespace

std::vector<std::string> FindOverlaps(std::span<const PlannedTensor> tensors) {
  std::map<Sequence, std::vector<Claim>> sequences;
  for (const PlannedTensor& tensor : tensors) AddClaims(tensor, sequences);

  std::set<std::string> warnings;
  for (auto& [sequence, claims] : sequences) {
    std::ranges::sort(claims, {}, [](const Claim& c) { return std::tie(c.first, c.tensor); });
    const Claim* furthest = nullptr;
    for (const Claim& claim : claims) {
      if (furthest != nullptr && claim.first <= furthest->last) {
        const auto [a, b] = std::minmax(furthest->tensor->name, claim.tensor->name);
        warnings.insert(absl::StrFormat(
            "tensors %s and %s draw the same random words, so their values are related; give one "
            "its own seed, stream or offset",
            Quote(a), Quote(b)));
      }
      if (furthest == nullptr || claim.last > furthest->last) furthest = &claim;
    }
  }
  return {warnings.begin(), warnings.end()};
}

}  // namespace tensorwell::internal

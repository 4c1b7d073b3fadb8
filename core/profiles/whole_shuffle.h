#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>

#include "absl/status/statusor.h"
#include "tensorwell/core/cancellation.h"
#include "tensorwell/core/kernel/source.h"
#include "tensorwell/core/profiles/definition.h"

// Permutations that have to be built whole. A reader builds its own, at its first fill.
namespace tensorwell::internal::profiles {

inline constexpr uint64_t kMaxPermutationElements = uint64_t{1} << 30;

struct ShuffleRule {
  uint64_t work_per_element = 0;
  uint64_t scratch_bytes_per_element = 0;  // What `shuffle` allocates.
  absl::uint128 start_work = 0;            // To reach the first word.
  absl::uint128 next_counter = 0;
  // Reorders 0..n-1. Returns false if it was cancelled.
  std::function<bool(std::span<uint32_t> order, const Cancellation* cancellation)> shuffle = {};
};

// Refuses `inverse`, too many elements, and a dtype that cannot hold every index.
absl::StatusOr<Source> CompilePermutation(ProfileContext& context, ShuffleRule rule);

// Calls `visit(first, count)` for consecutive batches of [0, total), unless it is cancelled.
template <class Visit>
bool ForEachBatch(size_t total, const Cancellation* cancellation, const Visit& visit) {
  for (size_t first = 0; first < total; first += kTileScalars) {
    if (IsCancelled(cancellation)) return false;
    visit(first, std::min(kTileScalars, total - first));
  }
  return true;
}

// Swaps the two positions that `pick(i)` returns, for each i below `count`, at most kTileScalars.
template <class Pick>
void SwapBatch(std::span<uint32_t> order, size_t count, const Pick& pick) {
  std::pair<size_t, size_t> swaps[kTileScalars];
  // Picking first lets the cache misses overlap.
  for (size_t i = 0; i < count; ++i) {
    swaps[i] = pick(i);
    __builtin_prefetch(&order[swaps[i].second]);
  }
  for (const auto& [a, b] : std::span(swaps, count)) std::swap(order[a], order[b]);
}

// A Fisher-Yates shuffle. Step s takes `kWords` outputs of the engine, and swaps the two positions
// that `pick(s, words)` returns.
template <size_t kWords, class Engine, class Pick>
bool SwapInTurn(Engine engine, std::span<uint32_t> order, size_t steps,
                const Cancellation* cancellation, const Pick& pick) {
  return ForEachBatch(steps, cancellation, [&](size_t first, size_t count) {
    typename Engine::Word words[kWords * kTileScalars];
    engine.Generate({words, kWords * count});
    SwapBatch(order, count, [&](size_t i) { return pick(first + i, words + kWords * i); });
  });
}

}  // namespace tensorwell::internal::profiles

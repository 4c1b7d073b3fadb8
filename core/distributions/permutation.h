#pragma once

#include <cstdint>
#include <memory>

#include "tensorwell/core/distributions/line_permutation.h"
#include "tensorwell/core/distributions/sampler.h"

namespace tensorwell::internal {

// The lines of `permutation` and `distinct`: those along the argument `axis`, or else one for the
// whole tensor.
absl::StatusOr<AxisWalk> ReadLines(SamplerContext& context);

// Gives each line the start of its own permutation of 0..n-1.
class PermutationSampler : public Sampler {
 public:
  // `work` is that of Write, for each scalar.
  PermutationSampler(const SamplerContext& context, AxisWalk axis, uint64_t n, bool inverse,
                     uint64_t work);

  absl::uint128 CountWords(uint64_t scalars) const final;
  void Attach(std::unique_ptr<const Planes> words) final;
  void Sample(const Tile& tile, std::byte* out) const final;

 private:
  // Turns the elements of these lines into the dtype's scalars. It may change `values`.
  virtual void Write(const uint64_t* lines, uint64_t* values, size_t count,
                     std::byte* out) const = 0;

  AxisWalk axis_;
  uint64_t n_;
  bool flat_;
  bool inverse_;
  std::unique_ptr<const LinePermutation> permutation_;
};

// The sampler that adds `low` to each, for an integer dtype.
std::unique_ptr<Sampler> NewShuffledIntegers(const SamplerContext& context, AxisWalk axis,
                                             uint64_t low, uint64_t n, bool inverse);

}  // namespace tensorwell::internal

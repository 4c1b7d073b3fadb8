#include <cstring>

#include "tensorwell/core/distributions/distributions.h"

namespace tensorwell::internal {
namespace {

// The engine's bytes, densely packed: a group is still four words, whatever the dtype.
class BitsSampler final : public Sampler {
 public:
  explicit BitsSampler(size_t bytes) : Sampler(bytes == 8 ? 2 : 1), bytes_(bytes) {}

  size_t group_scalars() const override { return kGroupBytes / bytes_; }

  bool sets_every_bit() const override { return true; }

  absl::uint128 CountWords(uint64_t scalars) const override {
    return (absl::uint128(scalars) * bytes_ + 3) >> 2;
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    if (reinterpret_cast<uintptr_t>(out) % alignof(uint32_t) == 0) {
      return planes().Read(0, tile, reinterpret_cast<uint32_t*>(out));
    }
    alignas(64) uint32_t words[kTileScalars];
    planes().Read(0, tile, words);
    std::memcpy(out, words, tile.count * kGroupBytes);
  }

 private:
  static constexpr size_t kGroupBytes = kGroupScalars * sizeof(uint32_t);

  size_t bytes_;
};

SamplerOr NewBitsSampler(SamplerContext& context) {
  TW_RETURN_IF_ERROR(context.RequireDType(
      context.dtype().is_integer() || context.scalar().is_real_float(), "a numeric dtype"));
  return std::make_unique<BitsSampler>(context.scalar().size());
}

}  // namespace

extern constexpr DistributionRow kBitsDistribution = {
    .name = "bits",
    .parameters = {},
    .summary = "The engine's raw output.",
    .make = NewBitsSampler,
    .uses_counters = true,
    .magnitude = nullptr,
    .lengths = nullptr,
    .gpu = GpuKernel::kBits,
};

}  // namespace tensorwell::internal

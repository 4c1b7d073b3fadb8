#include "tensorwell/core/distributions/distributions.h"

#include <span>

#include "tensorwell/core/dtypes/small_float.h"

namespace tensorwell::internal {
namespace {

// Samplers write whole bytes, of which a scalar of fewer than 8 bits keeps the low ones.
class LowBitsSampler final : public SamplerWrapper {
 public:
  LowBitsSampler(std::unique_ptr<Sampler> inner, DType dtype)
      : SamplerWrapper(std::move(inner), 0), mask_(static_cast<std::byte>(ValueMask(dtype))) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    inner().Sample(tile, out);
    const std::byte mask = mask_;
    for (std::byte& scalar : std::span(out, tile.count * group_scalars())) scalar &= mask;
  }

 private:
  std::byte mask_;
};

}  // namespace

Distribution DefaultDistribution(DType dtype) {
  if (dtype == DType::kBool) return {"bernoulli"};
  if (dtype.is_string()) return {"uniform"};
  const bool powers = dtype.is_real_float() && !HasSign(FormatOf(dtype));
  return {powers ? "log_uniform" : "uniform",
          {{"low", dtype.row().default_low}, {"high", dtype.row().default_high}}};
}

SamplerOr CompileDistribution(Distribution& distribution, const Target& target) {
  const DistributionRow& row = RowOfDistribution(distribution);
  SamplerContext context(distribution, target);
  TW_ASSIGN_OR_RETURN(std::unique_ptr<Sampler> sampler, row.make(context));
  if (target.dtype.row().bits < 8 &&
      (target.dtype.is_signed_integer() || sampler->sets_every_bit())) {
    sampler = std::make_unique<LowBitsSampler>(std::move(sampler), target.dtype);
  }
  SortArguments(row.parameters, distribution);
  return sampler;
}

}  // namespace tensorwell::internal

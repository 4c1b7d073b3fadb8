#include <algorithm>

#include "tensorwell/core/distributions/distributions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/beta.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/gamma-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

// x / (x + y), for gamma variates x and y.
template <class W>
class BetaSampler final : public Sampler {
 public:
  BetaSampler(Broadcast alpha, Broadcast beta, DType dtype)
      : Sampler(40 * kWordsPerDraw<W> + (std::min(alpha.least(), beta.least()) < 1 ? 40 : 0)),
        alpha_(std::move(alpha)),
        beta_(std::move(beta)),
        range_(FloatRange::Finite(dtype)) {
    DependOn(alpha_.operand());
    DependOn(beta_.operand());
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    const size_t count = PaddedScalars(tile);
    HWY_ALIGN W x[kTileScalars];
    HWY_ALIGN W y[kTileScalars];
    const LoadedOnce alpha(alpha_, tile), beta(beta_, tile);
    SampleLiftedGamma(planes(), 2, 6, *alpha, tile, x);
    SampleLiftedGamma(planes(), 5, 6, *beta, tile, y);

    HWY_ALIGN double values[kTileScalars];
    if (alpha_.least() >= 1 && beta_.least() >= 1) {
      for (size_t i = 0; i < count; i += kLanesOf<double>) {
        Store(Share(LoadWidened<double>(x + i), LoadWidened<double>(y + i)), values + i);
      }
    } else {
      ShareAfterDrops(tile, *alpha, *beta, x, y, values);
    }
    WriteFloats(values, count, range_, out);
  }

 private:
  using V = Vec<double>;

  // Halved, so that the sum cannot overflow.
  static HWY_INLINE V Share(V x, V y) { return (0.5 * x) / (0.5 * x + 0.5 * y); }

  // With tiny parameters both variates underflow, so only the ratio of their drops is applied.
  void ShareAfterDrops(const Tile& tile, const Broadcast& each_alpha, const Broadcast& each_beta,
                       const W* x, const W* y, double* values) const {
    const TileDraws<double> x_draws(planes(), 0, tile);
    const TileDraws<double> y_draws(planes(), 1, tile);
    const TileParameter<double> alphas(each_alpha, tile);
    const TileParameter<double> betas(each_beta, tile);
    for (size_t i = 0; i < PaddedScalars(tile); i += kLanesOf<double>) {
      const V alpha = alphas.At(i), beta = betas.At(i);
      const V least = hn::Min(alpha, beta);
      const V gap = (LogOfDrop(x_draws.At(i), alpha) * (least / alpha) -
                     LogOfDrop(y_draws.At(i), beta) * (least / beta)) /
                    least;
      const V drop = Exp(hn::Neg(hn::Abs(gap)));
      const V lifted_x = LoadWidened<double>(x + i), lifted_y = LoadWidened<double>(y + i);
      Store(Share(hn::IfThenElse(gap < 0.0, lifted_x * drop, lifted_x),
                  hn::IfThenElse(gap < 0.0, lifted_y, lifted_y * drop)),
            values + i);
    }
  }

  Broadcast alpha_;
  Broadcast beta_;
  FloatRange range_;
};

SamplerOr MakeBeta(SamplerContext& context) {
  TW_RETURN_IF_ERROR(context.RequireFloatDType());
  TW_ASSIGN_OR_RETURN(Broadcast alpha, context.PerElement("alpha", kPositive));
  TW_ASSIGN_OR_RETURN(Broadcast beta, context.PerElement("beta", kPositive));
  return ForWorkingType<BetaSampler>(context, std::move(alpha), std::move(beta), context.scalar());
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeBeta);

constexpr Parameter kBetaParameters[] = {
    {"alpha", Parameter::kRealOrTensor, Parameter::kPositional, "", {"a", "concentration1"}},
    {"beta", Parameter::kRealOrTensor, Parameter::kPositional, "", {"b", "concentration0"}},
};

extern constexpr DistributionRow kBetaDistribution = {
    .name = "beta",
    .parameters = kBetaParameters,
    .summary = "Beta, on [0, 1].",
    .make = [](SamplerContext& context) { return HWY_DYNAMIC_DISPATCH(MakeBeta)(context); },
    .uses_counters = true,
    .magnitude = [](const Call&) -> Magnitude { return 1; },
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

}  // namespace tensorwell::internal
#endif

#include "tensorwell/core/distributions/distributions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/gamma.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/gamma-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

template <class W>
class GammaSampler final : public Sampler {
 public:
  GammaSampler(Broadcast shape, Broadcast scale, DType dtype)
      : Sampler(20 * kWordsPerDraw<W> + (shape.least() < 1 ? 20 : 0)),
        shape_(std::move(shape)),
        scale_(std::move(scale)),
        range_(FloatRange::Finite(dtype)) {
    DependOn(shape_.operand());
    DependOn(scale_.operand());
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    const size_t count = PaddedScalars(tile);
    HWY_ALIGN W lifted[kTileScalars];
    const LoadedOnce shapes(shape_, tile);
    SampleLiftedGamma(planes(), 1, 3, *shapes, tile, lifted);

    const TileParameter<double> scale(scale_, tile);
    HWY_ALIGN double values[kTileScalars];
    if (shape_.least() >= 1) {
      for (size_t i = 0; i < count; i += kLanesOf<double>) {
        Store(LoadWidened<double>(lifted + i) * scale.At(i), values + i);
      }
    } else {
      const TileDraws<double> draws(planes(), 0, tile);
      const TileParameter<double> shape(*shapes, tile);
      for (size_t i = 0; i < count; i += kLanesOf<double>) {
        // In two halves, so that a large scale can bring back what would have underflowed.
        const auto root = Exp(LogOfDrop(draws.At(i), shape.At(i)) / shape.At(i) * 0.5);
        Store((LoadWidened<double>(lifted + i) * root) * (scale.At(i) * root), values + i);
      }
    }
    WriteFloats(values, count, range_, out);
  }

 private:
  Broadcast shape_;
  Broadcast scale_;
  FloatRange range_;
};

SamplerOr MakeGamma(SamplerContext& context) {
  TW_RETURN_IF_ERROR(context.RequireFloatDType());
  TW_ASSIGN_OR_RETURN(Broadcast shape, context.PerElement("shape", kPositive));
  TW_ASSIGN_OR_RETURN(Broadcast scale, context.PerElement("scale", kPositive, 1));
  return ForWorkingType<GammaSampler>(context, std::move(shape), std::move(scale),
                                      context.scalar());
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeGamma);

constexpr Parameter kGammaParameters[] = {
    {"shape", Parameter::kRealOrTensor, Parameter::kPositional, "", {"concentration"}},
    {"scale", Parameter::kRealOrTensor, Parameter::kPositional, "1", {}, /*reciprocal=*/"rate"},
};

extern constexpr DistributionRow kGammaDistribution = {
    .name = "gamma",
    .parameters = kGammaParameters,
    .summary = "Gamma, with mean shape * scale.",
    .make = [](SamplerContext& context) { return HWY_DYNAMIC_DISPATCH(MakeGamma)(context); },
    .uses_counters = true,
    .magnitude = nullptr,
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

}  // namespace tensorwell::internal
#endif

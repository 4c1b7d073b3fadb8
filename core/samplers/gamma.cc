#include "tensorwell/core/samplers/distributions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/samplers/gamma.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/samplers/gamma-inl.h"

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
        range_(FloatRange::Finite(dtype)) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    const size_t count = PaddedScalars(tile);
    HWY_ALIGN W lifted[kTileScalars];
    SampleLiftedGamma(planes(), 1, 3, shape_, tile, lifted);

    const TileParameter<double> scale(scale_, tile);
    HWY_ALIGN double values[kTileScalars];
    if (shape_.least() >= 1) {
      for (size_t i = 0; i < count; i += kLanesOf<double>) {
        Store(LoadWidened<double>(lifted + i) * scale.At(i), values + i);
      }
    } else {
      const TileDraws<double> draws(planes(), 0, tile);
      const TileParameter<double> shape(shape_, tile);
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

SamplerOr MakeGamma(Request& request) {
  TW_RETURN_IF_ERROR(request.RequireFloatDType());
  TW_ASSIGN_OR_RETURN(Broadcast shape, request.PerElement("shape", kPositive));
  TW_ASSIGN_OR_RETURN(Broadcast scale, request.PerElement("scale", kPositive, 1));
  return ForWorkingType<GammaSampler>(request, std::move(shape), std::move(scale),
                                      request.scalar());
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeGamma);

constexpr Parameter kParameters[] = {
    {.name = "shape", .kind = Parameter::kRealOrTensor},
    {.name = "scale", .kind = Parameter::kRealOrTensor, .default_text = "1"},
};
constinit const DistributionEntry kGamma = {
    {"gamma", kParameters, "Gamma, with mean shape * scale."},
    [](Request& request) { return HWY_DYNAMIC_DISPATCH(MakeGamma)(request); }};

}  // namespace tensorwell::internal
#endif

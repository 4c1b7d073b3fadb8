#include <cmath>
#include <limits>

#include "tensorwell/core/samplers/distributions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/samplers/uniform.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/samplers/draws-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

template <class W>
class UniformSampler final : public Sampler {
 public:
  UniformSampler(double low, double high, const FloatRange& range)
      : Sampler(2 * kWordsPerDraw<W>),
        range_(range),
        low_(static_cast<W>(low)),
        width_(static_cast<W>(high) - low_),
        halved_(std::isinf(width_)) {
    if (halved_) {
      low_ /= 2;
      width_ = static_cast<W>(high) / 2 - low_;
    }
    // The formula never decreases, so its two ends tell whether the clamp can matter.
    const W last = low_ + (1 - std::numeric_limits<W>::epsilon() / 2) * width_;
    clamps_ = halved_ || low_ < range.raise_below || last > range.greatest;
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    const TileDraws<W> draws(planes(), 0, tile);
    const size_t count = PaddedScalars(tile);
    WriteClamped<W>(count, range_.dtype, out, [&](W* values) HWY_ATTR {
      const auto low = Splat<Vec<W>>(low_);
      const auto width = Splat<Vec<W>>(width_);
      const auto each = [&](auto finish) HWY_ATTR {
#pragma GCC unroll 2
        for (size_t i = 0; i < count; i += kLanesOf<W>) {
          Store(finish(low + Unit(draws.At(i)) * width), values + i);
        }
      };
      const auto clamp = Clamp<W>::To(range_);
      if (halved_) return each([&](Vec<W> x) HWY_ATTR { return clamp(x + x); });
      if (clamps_) return each([&](Vec<W> x) HWY_ATTR { return clamp(x); });
      each([](Vec<W> x) HWY_ATTR { return x; });
    });
  }

 private:
  FloatRange range_;
  W low_;
  W width_;
  bool halved_;  // The true width overflows.
  bool clamps_;
};

SamplerOr MakeUniform(Request& request) {
  if (request.scalar().is_integer()) return NewUniformIntegerSampler(request);
  TW_RETURN_IF_ERROR(request.RequireDType(request.scalar().is_real_float(),
                                          "a numeric dtype (bool takes bernoulli)"));
  TW_ASSIGN_OR_RETURN(const double low, request.Real("low", kFinite, 0));
  TW_ASSIGN_OR_RETURN(const double high, request.Real("high", kFinite, 1));
  TW_ASSIGN_OR_RETURN(const FloatRange range, request.HalfOpenRange(low, high));
  return ForWorkingType<UniformSampler>(request, low, high, range);
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeUniform);

constexpr Parameter kParameters[] = {
    {.name = "low", .kind = Parameter::kExact, .default_text = "0"},
    {.name = "high", .kind = Parameter::kExact, .default_text = "1"},
};
constinit const DistributionEntry kUniform = {
    {"uniform", kParameters,
     "Even on [low, high). For integers, a bound left out is the dtype's own."},
    [](Request& request) { return HWY_DYNAMIC_DISPATCH(MakeUniform)(request); }};

}  // namespace tensorwell::internal
#endif

#include <algorithm>
#include <limits>

#include "tensorwell/core/distributions/distributions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/uniform.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/draws-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

template <class W>
class UniformSampler final : public Sampler {
 public:
  UniformSampler(double low, double high, const FloatRange& range)
      : Sampler(2 * kWordsPerDraw<W>), range_(range), line_(UniformLine<W>::Between(low, high)) {
    // The formula never decreases, so its two ends tell whether the clamp can matter.
    const W last = line_.low + (1 - std::numeric_limits<W>::epsilon() / 2) * line_.width;
    clamps_ = line_.halved || line_.low < range.raise_below || last > range.greatest;
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    const size_t count = PaddedScalars(tile);
    WriteClamped<W>(count, range_.dtype, out, [&](W* values) HWY_ATTR {
      if constexpr (kWordsPerDraw<W> == 1) {
        // Made in place, so that the output's cache misses overlap the engine's arithmetic.
        auto* words = reinterpret_cast<uint32_t*>(values);
        planes().Read(0, tile, words);
        Scale(count, [&](size_t i) TW_INLINE_LAMBDA { return Load(words + i); }, values);
      } else {
        const TileDraws<W> draws(planes(), 0, tile);
        Scale(count, [&](size_t i) TW_INLINE_LAMBDA { return draws.At(i); }, values);
      }
    });
  }

 private:
  template <class DrawAt>
  HWY_INLINE void Scale(size_t count, const DrawAt& draw_at, W* values) const {
    using V = Vec<W>;
    const auto each = [&](auto from_unit) TW_INLINE_LAMBDA {
#pragma GCC unroll 4
      for (size_t i = 0; i < count; i += kLanesOf<W>) {
        Store(from_unit(Unit(draw_at(i))), values + i);
      }
    };
    const auto low = Splat<V>(line_.low);
    const auto width = Splat<V>(line_.width);
    const auto clamp = Clamp<W>::To(range_);
    if (line_.halved)
      return each([&](V u) TW_INLINE_LAMBDA { return clamp(2.0 * (low + u * width)); });
    if (clamps_) return each([&](V u) TW_INLINE_LAMBDA { return clamp(low + u * width); });
    if (line_.low == 0 && line_.width == 1) return each([](V u) TW_INLINE_LAMBDA { return u; });
    each([&](V u) TW_INLINE_LAMBDA { return low + u * width; });
  }

  FloatRange range_;
  UniformLine<W> line_;
  bool clamps_;
};

SamplerOr MakeUniform(SamplerContext& context) {
  if (context.arguments().HasTensor() && context.dtype() != DType::kBool &&
      !context.dtype().is_string()) {
    return NewUniformEachSampler(context);
  }
  if (context.scalar().is_integer()) return NewUniformIntegerSampler(context);
  TW_RETURN_IF_ERROR(context.RequireDType(context.scalar().is_real_float(),
                                          "a numeric dtype (bool takes bernoulli)"));
  TW_ASSIGN_OR_RETURN(const double low, context.Real("low", kFinite, 0));
  TW_ASSIGN_OR_RETURN(const double high, context.Real("high", kFinite, 1));
  TW_ASSIGN_OR_RETURN(const FloatRange range, context.HalfOpenRange(low, high));
  return ForWorkingType<UniformSampler>(context, low, high, range);
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeUniform);

constexpr Parameter kUniformParameters[] = {
    {"low", Parameter::kExactOrTensor, Parameter::kPositional, "0", {"from", "a", "minval"}},
    {"high", Parameter::kExactOrTensor, Parameter::kPositional, "1", {"to", "b", "maxval"}},
};

extern constexpr DistributionRow kUniformDistribution = {
    .name = "uniform",
    .parameters = kUniformParameters,
    .summary = "Even on [low, high). For integers, a bound left out is the dtype's own.",
    .make = [](SamplerContext& context) { return HWY_DYNAMIC_DISPATCH(MakeUniform)(context); },
    .uses_counters = true,
    .magnitude = [](const Call& call) -> Magnitude {
      return std::max(GreatestFinite(call, "low"), GreatestFinite(call, "high"));
    },
    .lengths = nullptr,
    .gpu = GpuKernel::kUniform,
};

}  // namespace tensorwell::internal
#endif

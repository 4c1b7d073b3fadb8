#include <cmath>

#include "tensorwell/core/distributions/distributions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/normal.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/draws-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

// The draws of every other scalar, from i + kParity on, in the order that Rejoin undoes.
template <int kParity, class W>
HWY_INLINE auto LoadAlternate(const TileDraws<W>& draws, size_t i) {
  if constexpr (sizeof(W) == 4) {
    return AlternateLanes<kParity>(draws.At(i), draws.At(i + kLanesOf<W>));
  } else {
    const auto half = [](const uint32_t* words) HWY_ATTR {
      const auto pairs = Load(reinterpret_cast<const uint64_t*>(words));
      return kParity == 0 ? pairs & hn::Set(Tag<uint64_t>(), UINT32_MAX)
                          : hn::ShiftRight<32>(pairs);
    };
    return WideDraw{half(draws.words[0] + i), half(draws.words[1] + i)};
  }
}

HWY_INLINE auto Rejoin(Vec<float> even, Vec<float> odd) { return JoinAlternateLanes(even, odd); }
HWY_INLINE auto Rejoin(Vec<double> even, Vec<double> odd) { return Interleave(even, odd); }

template <class W>
class NormalSampler final : public Sampler {
 public:
  NormalSampler(Broadcast mean, Broadcast stddev, DType dtype)
      : Sampler(5 * kWordsPerDraw<W>),
        mean_(std::move(mean)),
        stddev_(std::move(stddev)),
        range_(FloatRange::Finite(dtype)),
        plain_(!mean_.varies() && !stddev_.varies() &&
               std::abs(mean_.least()) + 16 * stddev_.least() < range_.greatest / 2) {
    DependOn(mean_.operand());
    DependOn(stddev_.operand());
  }

  // Two passes of short chains let the CPU overlap more vectors than one long chain would.
  void Sample(const Tile& tile, std::byte* out) const override {
    using V = Vec<W>;
    constexpr size_t kLanes = kLanesOf<W>;
    const size_t count = PaddedScalars(tile);
    const TileDraws<W> draws(planes(), 0, tile);
    HWY_ALIGN W logs[kTileScalars / 2];
    Weave<2 * kLanes>(
        count, [&](size_t i) TW_INLINE_LAMBDA { return Log(Positive(LoadAlternate<0>(draws, i))); },
        [&](size_t i, V log) TW_INLINE_LAMBDA { Store(log, logs + i / 2); });
    const auto pairs = [&](size_t i) TW_INLINE_LAMBDA {
      const Angle<W> angle = Fold(LoadAlternate<1>(draws, i));
      const V radius = Radius(Load(logs + i / 2), angle);
      return Rejoin(radius * Cosine(angle), radius * Sine(angle));
    };

    const TileParameter<W> mean(mean_, tile);
    const TileParameter<W> stddev(stddev_, tile);
    WriteClamped<W>(count, range_.dtype, out, [&](W* values) HWY_ATTR {
      const auto each = [&](auto scale) TW_INLINE_LAMBDA {
        Weave<2 * kLanes>(count, pairs, [&](size_t i, TwoVectors<W> z) TW_INLINE_LAMBDA {
          Store(scale(z.front, i), values + i);
          Store(scale(z.back, i + kLanes), values + i + kLanes);
        });
      };
      if (plain_) {
        return each([&](V z, size_t) TW_INLINE_LAMBDA { return mean.At(0) + stddev.At(0) * z; });
      }
      const auto clamp = Clamp<W>::To(range_);
      each([&](V z, size_t i) TW_INLINE_LAMBDA { return clamp(mean.At(i) + stddev.At(i) * z); });
    });
  }

 private:
  Broadcast mean_;
  Broadcast stddev_;
  FloatRange range_;
  bool plain_;  // The parameters are numbers, and no value can come near saturating.
};

SamplerOr MakeNormal(SamplerContext& context) {
  TW_ASSIGN_OR_RETURN(Broadcast mean, context.PerElement("mean", kFinite, 0));
  TW_ASSIGN_OR_RETURN(Broadcast stddev, context.PerElement("stddev", kNotNegative, 1));
  return ForWorkingType<NormalSampler>(context, std::move(mean), std::move(stddev),
                                       context.scalar());
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeNormal);

SamplerOr NewNormalSampler(SamplerContext& context) {
  return HWY_DYNAMIC_DISPATCH(MakeNormal)(context);
}

constexpr Parameter kNormalParameters[] = {
    {"mean", Parameter::kRealOrTensor, Parameter::kPositional, "0", {"loc"}},
    {"stddev", Parameter::kRealOrTensor, Parameter::kPositional, "1", {"std", "scale"}},
};

extern constexpr DistributionRow kNormalDistribution = {
    .name = "normal",
    .parameters = kNormalParameters,
    .summary = "Gaussian.",
    .make = [](SamplerContext& context) { return NewRoundedSampler(context, NewNormalSampler); },
    .uses_counters = true,
    .magnitude = [](const Call& call) -> Magnitude {
      return GreatestFinite(call, "mean") + kNormalTail * GreatestFinite(call, "stddev");
    },
    .lengths = nullptr,
    .gpu = GpuKernel::kNormal,
};

}  // namespace tensorwell::internal
#endif

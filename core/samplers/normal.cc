#include "tensorwell/core/samplers/distributions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/samplers/normal.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/samplers/draws-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

// The draws of the even scalars from i on, and of the odd ones.
template <class W>
HWY_INLINE void LoadPairs(const TileDraws<W>& draws, size_t i, DrawOf<W>& even, DrawOf<W>& odd) {
  if constexpr (sizeof(W) == 4) {
    hn::LoadInterleaved2(Tag<uint32_t>(), draws.words[0] + i, even, odd);
  } else {
    const auto low_half = hn::Set(Tag<uint64_t>(), UINT32_MAX);
    const auto high = Load(reinterpret_cast<const uint64_t*>(draws.words[0] + i));
    const auto low = Load(reinterpret_cast<const uint64_t*>(draws.words[1] + i));
    even = hn::OrAnd(hn::ShiftLeft<32>(high), low, low_half);
    odd = hn::AndNot(low_half, high) | hn::ShiftRight<32>(low);
  }
}

template <class W>
class NormalSampler final : public Sampler {
 public:
  NormalSampler(Broadcast mean, Broadcast stddev, DType dtype)
      : Sampler(5 * kWordsPerDraw<W>),
        mean_(std::move(mean)),
        stddev_(std::move(stddev)),
        range_(FloatRange::Finite(dtype)) {}

  // Two passes of short chains let the CPU overlap more vectors than one long chain would.
  void Sample(const Tile& tile, std::byte* out) const override {
    using V = Vec<W>;
    constexpr size_t kLanes = kLanesOf<W>;
    const size_t count = PaddedScalars(tile);
    const TileDraws<W> draws(planes(), 0, tile);
    HWY_ALIGN W polar[kTileScalars];
    for (size_t i = 0; i < count; i += 2 * kLanes) {
      DrawOf<W> radius, turn;
      LoadPairs(draws, i, radius, turn);
      Store(Log(Positive(radius)), polar + i);
      Store(As<W>(turn), polar + i + kLanes);
    }

    const TileParameter<W> mean(mean_, tile);
    const TileParameter<W> stddev(stddev_, tile);
    WriteClamped<W>(count, range_.dtype, out, [&](W* values) HWY_ATTR {
      const V greatest = Splat<V>(range_.greatest);
      const V least = Splat<V>(range_.least);
      const auto scale = [&](V z, size_t i) HWY_ATTR {
        Store(hn::Min(hn::Max(mean.At(i) + stddev.At(i) * z, least), greatest), values + i);
      };
      for (size_t i = 0; i < count; i += 2 * kLanes) {
        const Angle<W> angle = Fold(hn::BitCast(hn::DFromV<DrawOf<W>>(), Load(polar + i + kLanes)));
        const V radius = hn::Sqrt(-2.0 * Load(polar + i)) ^ angle.sign;
        V front, back;
        Interleave(radius * SinPi(0.5 - hn::Abs(angle.x)), radius * SinPi(angle.x), front, back);
        scale(front, i);
        scale(back, i + kLanes);
      }
    });
  }

 private:
  Broadcast mean_;
  Broadcast stddev_;
  FloatRange range_;
};

SamplerOr MakeNormal(Request& request) {
  TW_RETURN_IF_ERROR(request.RequireFloatDType());
  TW_ASSIGN_OR_RETURN(Broadcast mean, request.PerElement("mean", kFinite, 0));
  TW_ASSIGN_OR_RETURN(Broadcast stddev, request.PerElement("stddev", kNotNegative, 1));
  return ForWorkingType<NormalSampler>(request, std::move(mean), std::move(stddev),
                                       request.scalar());
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeNormal);

constexpr Parameter kParameters[] = {
    {.name = "mean", .kind = Parameter::kRealOrTensor, .default_text = "0"},
    {.name = "stddev", .kind = Parameter::kRealOrTensor, .default_text = "1"},
};
constinit const DistributionEntry kNormal = {
    {"normal", kParameters, "Gaussian."},
    [](Request& request) { return HWY_DYNAMIC_DISPATCH(MakeNormal)(request); }};

}  // namespace tensorwell::internal
#endif

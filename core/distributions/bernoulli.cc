#include <algorithm>
#include <bit>

#include "tensorwell/core/distributions/distributions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/bernoulli.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/draws-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

class BernoulliSampler final : public Sampler {
 public:
  BernoulliSampler(Broadcast p, DType dtype)
      : Sampler(p.varies() ? 6 : 2), p_(std::move(p)), dtype_(dtype) {
    DependOn(p_.operand());
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    const size_t count = PaddedScalars(tile);
    if (dtype_.is_real_float()) {
      HWY_ALIGN float values[kTileScalars];
      Toss(tile, values);
      WriteFloats(values, count, FloatRange::Finite(dtype_), out);
    } else {
      HWY_ALIGN uint32_t values[kTileScalars];
      Toss(tile, values);
      WriteIntegers(values, count, 0, dtype_.size(), out);
    }
  }

 private:
  template <class T>
  void Toss(const Tile& tile, T* values) const {
    const TileDraws<uint32_t> draws(planes(), 0, tile);
    const size_t count = PaddedScalars(tile);
    if (p_.varies()) {
      const TileParameter<double> p(p_, tile);
      for (size_t i = 0; i < count; ++i)
        values[i] = draws.words[0][i] < BernoulliThreshold(p.values[i]);
    } else if (BernoulliThreshold(p_.least()) > UINT32_MAX) {
      std::fill_n(values, count, T{1});
    } else {
      const Tag<uint32_t> d;
      const auto threshold = hn::Set(d, static_cast<uint32_t>(BernoulliThreshold(p_.least())));
      const auto one = hn::Set(d, std::bit_cast<uint32_t>(T{1}));
      for (size_t i = 0; i < count; i += hn::Lanes(d)) {
        Store(As<T>(hn::IfThenElseZero(draws.At(i) < threshold, one)), values + i);
      }
    }
  }

  Broadcast p_;
  DType dtype_;
};

SamplerOr MakeBernoulli(SamplerContext& context) {
  TW_RETURN_IF_ERROR(context.RequireDType(context.dtype() == context.scalar(),
                                          "bool, an integer or a real float dtype"));
  context.KeepFloat64Parameters();
  TW_ASSIGN_OR_RETURN(Broadcast p, context.PerElement("p", kProbability, 0.5));
  return std::make_unique<BernoulliSampler>(std::move(p), context.dtype());
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeBernoulli);

constexpr Parameter kBernoulliParameters[] = {
    {"p", Parameter::kRealOrTensor, Parameter::kPositional, "0.5", {"probs"}}};

extern constexpr DistributionRow kBernoulliDistribution = {
    .name = "bernoulli",
    .parameters = kBernoulliParameters,
    .summary = "1 with probability p, else 0.",
    .make = [](SamplerContext& context) { return HWY_DYNAMIC_DISPATCH(MakeBernoulli)(context); },
    .uses_counters = true,
    .magnitude = [](const Call&) -> Magnitude { return 1; },
    .lengths = nullptr,
    .gpu = GpuKernel::kBernoulli,
};

}  // namespace tensorwell::internal
#endif

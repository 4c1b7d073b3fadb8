#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/iota.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/draws-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

// T is uint64_t, whose wrapping serves signed dtypes too, or double.
template <class T>
class IotaSampler final : public Sampler {
 public:
  IotaSampler(AxisWalk axis, T start, T step, DType dtype)
      : Sampler(3), axis_(axis), start_(start), step_(step), dtype_(dtype) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    const size_t count = PaddedScalars(tile);
    HWY_ALIGN uint64_t lines[kTileScalars];
    HWY_ALIGN uint64_t indices[kTileScalars];
    axis_.Locate(tile, lines, indices);
    HWY_ALIGN T values[kTileScalars];
    for (size_t i = 0; i < count; ++i) values[i] = start_ + static_cast<T>(indices[i]) * step_;
    if constexpr (std::is_same_v<T, double>) {
      WriteFloats(values, count, FloatRange::Finite(dtype_), out);
    } else {
      WriteIntegers(values, count, 0, dtype_.size(), out);
    }
  }

 private:
  AxisWalk axis_;
  T start_;
  T step_;
  DType dtype_;
};

SamplerOr MakeIota(SamplerContext& context) {
  const DType dtype = context.dtype();
  TW_RETURN_IF_ERROR(context.RequireDType(dtype.is_integer() || dtype.is_real_float(),
                                          "an integer or real float dtype"));
  TW_ASSIGN_OR_RETURN(const AxisWalk axis, context.Axis(-1));
  if (dtype.is_real_float()) {
    context.KeepFloat64Parameters();
    TW_ASSIGN_OR_RETURN(const double start, context.Real("start", kFinite, 0));
    TW_ASSIGN_OR_RETURN(const double step, context.Real("step", kFinite, 1));
    return std::make_unique<IotaSampler<double>>(axis, start, step, dtype);
  }
  const absl::int128 least = LeastInteger(dtype);
  const absl::int128 greatest = GreatestInteger(dtype);
  TW_ASSIGN_OR_RETURN(const absl::int128 start,
                      context.arguments().Integer("start", least, greatest, 0));
  TW_ASSIGN_OR_RETURN(const absl::int128 step,
                      context.arguments().Integer("step", least - greatest, greatest - least, 1));
  const absl::int128 last = start + (std::max<uint64_t>(axis.size, 1) - 1) * step;
  if (last < least || last > greatest) {
    return Invalid("iota: the last value is %d, but dtype %s holds %d to %d; use a wider one", last,
                   dtype.name(), least, greatest);
  }
  return std::make_unique<IotaSampler<uint64_t>>(axis, absl::Int128Low64(start),
                                                 absl::Int128Low64(step), dtype);
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeIota);

constexpr Parameter kIotaParameters[] = {
    {"start", Parameter::kExact, Parameter::kPositional, "0"},
    {"step", Parameter::kExact, Parameter::kPositional, "1"},
    {"axis", Parameter::kExact, Parameter::kNamed, "-1", {"dim"}},
};

extern constexpr DistributionRow kIotaDistribution = {
    .name = "iota",
    .parameters = kIotaParameters,
    .summary = "start + step * the index along an axis.",
    .make = [](SamplerContext& context) { return HWY_DYNAMIC_DISPATCH(MakeIota)(context); },
    .uses_counters = false,
    .magnitude = nullptr,
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

}  // namespace tensorwell::internal
#endif

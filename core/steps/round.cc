#include <cmath>
#include <limits>

#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/steps/step.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/steps/round.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/steps/bits-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

template <class T>
class RoundFloats final : public StepSource {
 public:
  RoundFloats(SharedSource before, double step, DType dtype)
      : StepSource(std::move(before), 6),
        step_(step),
        scales_exactly_(0x1p-64 < step && step < 0x1p64 &&
                        step == std::ldexp(1.0, std::ilogb(step))),
        range_(FloatRange::Finite(dtype)),
        sign_(HasSign(FormatOf(dtype)) ? SignBit(dtype) : 0),
        greatest_(EncodeFloat(range_.greatest, dtype)),
        nan_(NanBits(dtype).value_or(UINT64_MAX)) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    const size_t count = PaddedScalars(tile);
    before().Sample(tile, out);
    if constexpr (sizeof(T) == sizeof(W)) {
      RoundFinite(reinterpret_cast<W*>(out), count);
    } else {
      HWY_ALIGN W values[kTileScalars];
      HWY_ALIGN T rounded[kTileScalars];
      WidenFloats(out, count, range_.dtype, values);
      RoundFinite(values, count);
      WriteFloats(values, count, range_, reinterpret_cast<std::byte*>(rounded));
      const auto sign = SplatBits<T>(sign_), greatest = SplatBits<T>(greatest_),
                 nan = SplatBits<T>(nan_);
      ChangeBits<T>(tile, out, [&](Vec<Lane> x, size_t i) TW_INLINE_LAMBDA {
        return hn::IfThenElse(hn::Or(greatest < hn::AndNot(sign, x), x == nan), x,
                              LoadWidened<Lane>(rounded + i));
      });
    }
  }

 private:
  using Lane = LaneFor<T>;
  using W = hwy::FloatFromSize<sizeof(Lane)>;

  // Leaves the bits of infinities and NaNs as they are.
  void RoundFinite(W* values, size_t count) const {
    const double step = step_;
    if (scales_exactly_) {
      constexpr double kAllWhole = 1 / std::numeric_limits<W>::epsilon();
      for (size_t i = 0; i < count; i += kLanesOf<W>) {
        const auto x = Load(values + i);
        const auto steps = hn::Abs(x) * (1 / step);
        const auto multiple = hn::CopySign(((steps + kAllWhole) - kAllWhole) * step, x);
        Store(hn::IfThenElse(steps < kAllWhole, multiple, x), values + i);
      }
      return;
    }
    const hn::Rebind<W, Tag<double>> d;
    const auto greatest = Splat<Vec<double>>(std::numeric_limits<W>::max());
    for (size_t i = 0; i < count; i += kLanesOf<double>) {
      const auto x = LoadWidened<double>(values + i);
      const auto steps = hn::Abs(x) / step;
      const auto size =
          hn::IfThenElse(steps < 0x1p52, ((steps + 0x1p52) - 0x1p52) * step, hn::Abs(x));
      const auto multiple = hn::CopySign(hn::Min(size, greatest), x);
      const auto given = hn::LoadU(d, values + i);
      if constexpr (sizeof(W) == sizeof(double)) {
        Store(hn::IfThenElse(hn::IsFinite(given), multiple, given), values + i);
      } else {
        Store(hn::IfThenElse(hn::IsFinite(given), hn::DemoteTo(d, multiple), given), values + i);
      }
    }
  }

  double step_;
  bool scales_exactly_;  // Then W gives what float64 would.
  FloatRange range_;
  uint64_t sign_;  // These bits tell what is not finite.
  uint64_t greatest_;
  uint64_t nan_;
};

template <class T>
class RoundIntegers final : public StepSource {
 public:
  RoundIntegers(SharedSource before, uint64_t step, DType dtype)
      : StepSource(std::move(before), 12),
        step_(step),
        sign_(dtype.is_signed_integer() ? SignBit(dtype) : 0),
        mask_(ValueMask(dtype)) {}

  // No vector unit divides integers.
  void Sample(const Tile& tile, std::byte* out) const override {
    before().Sample(tile, out);
    for (T& x : std::span(reinterpret_cast<T*>(out), tile.count * kGroupScalars)) {
      const bool negative = (x & sign_) != 0;
      const uint64_t magnitude = negative ? -uint64_t{x} & mask_ : x;
      const uint64_t rest = magnitude % step_;
      const uint64_t below = magnitude - rest;
      const bool nearer_above =
          rest > step_ - rest || (rest == step_ - rest && magnitude / step_ % 2 != 0);
      const bool fits = step_ <= (negative ? sign_ : mask_ ^ sign_) - below;
      const uint64_t rounded = below + (nearer_above && fits ? step_ : 0);
      x = static_cast<T>((negative ? -rounded : rounded) & mask_);
    }
  }

 private:
  uint64_t step_;
  uint64_t sign_;
  uint64_t mask_;
};

StepOr MakeRound(StepContext& context) {
  const DType dtype = context.scalar();
  TW_RETURN_IF_ERROR(context.AcceptOnly(dtype != DType::kBool, "a numeric dtype"));
  if (dtype.is_integer()) {
    TW_ASSIGN_OR_RETURN(const absl::int128 step,
                        context.arguments().Integer("step", 1, GreatestInteger(dtype), 1));
    return ForScalarBits<RoundIntegers>(context, absl::Int128Low64(step), dtype);
  }
  context.KeepFloat64Parameters();
  TW_ASSIGN_OR_RETURN(const double step, context.Real("step", kPositive, 1));
  return ForScalarBits<RoundFloats>(context, step, dtype);
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeRound);

constexpr Parameter kRoundParameters[] = {{"step", Parameter::kExact, Parameter::kPositional, "1"}};

extern constexpr StepRow kRoundStep = {
    .name = "round",
    .parameters = kRoundParameters,
    .summary = "To the nearest multiple of step.",
    .make = [](StepContext& context) { return HWY_DYNAMIC_DISPATCH(MakeRound)(context); },
    .plane_group = kDrawsNothing,
    .magnitude = [](const Call& call, double before) -> Magnitude {
      return before + GreatestFinite(call, "step") / 2;
    },
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

}  // namespace tensorwell::internal
#endif

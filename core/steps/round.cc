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
        range_(FloatRange::Finite(dtype)),
        sign_(HasSign(FormatOf(dtype)) ? SignBit(dtype) : 0),
        greatest_(EncodeFloat(range_.greatest, dtype)),
        nan_(NanBits(dtype).value_or(UINT64_MAX)) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    using Lane = LaneFor<T>;
    using W = hwy::FloatFromSize<sizeof(Lane)>;
    const size_t count = PaddedScalars(tile);
    before().Sample(tile, out);
    HWY_ALIGN W widened[kTileScalars];
    if constexpr (sizeof(T) < sizeof(W)) WidenFloats(out, count, range_.dtype, widened);
    const W* from = sizeof(T) < sizeof(W) ? widened : reinterpret_cast<const W*>(out);

    HWY_ALIGN double multiples[kTileScalars];
    const double step = step_;
    Tabulate(count, multiples, [&](size_t i) TW_INLINE_LAMBDA {
      const auto x = LoadWidened<double>(from + i);
      const auto steps = x / step;
      return hn::IfThenElse(hn::Abs(steps) < 0x1p52, RoundSmall(steps) * step,
                            hn::IfThenZeroElse(hn::IsNaN(x), x));
    });
    HWY_ALIGN T rounded[kTileScalars];
    WriteFloats(multiples, count, range_, reinterpret_cast<std::byte*>(rounded));

    const auto sign = SplatBits<T>(sign_), greatest = SplatBits<T>(greatest_),
               nan = SplatBits<T>(nan_);
    ChangeBits<T>(tile, out, [&](Vec<Lane> x, size_t i) TW_INLINE_LAMBDA {
      return hn::IfThenElse(hn::Or(greatest < hn::AndNot(sign, x), x == nan), x,
                            LoadWidened<Lane>(rounded + i));
    });
  }

 private:
  double step_;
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

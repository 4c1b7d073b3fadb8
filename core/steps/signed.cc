#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/steps/step.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/steps/signed.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/steps/bits-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

template <class T>
class Signed final : public StepSource {
 public:
  Signed(SharedSource before, std::unique_ptr<const Planes> planes, DType dtype)
      : StepSource(std::move(before), 2), planes_(std::move(planes)), dtype_(dtype) {
    if (dtype.is_integer()) return;
    least_ = NanBits(dtype) == SignBit(dtype) ? 1 : 0;
    greatest_ = InfinityBits(dtype).value_or(EncodeFloat(GreatestFloat(dtype), dtype));
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    using V = Vec<LaneFor<T>>;
    before().Sample(tile, out);
    HWY_ALIGN uint32_t words[kTileScalars];
    planes_->Read(0, tile, words);
    const auto each = [&](const auto& negate) TW_INLINE_LAMBDA {
      ChangeBits<T>(tile, out, [&](V x, size_t i) TW_INLINE_LAMBDA {
        return hn::IfThenElse(LoadWidened<LaneFor<T>>(words + i) < SplatBits<T>(1U << 31), x,
                              negate(x));
      });
    };
    const V sign = SplatBits<T>(SignBit(dtype_));
    const V all = SplatBits<T>(ValueMask(dtype_));
    if (dtype_.is_integer()) {
      return each([&](V x) TW_INLINE_LAMBDA {
        return hn::IfThenElse(x == sign, all ^ sign, (SplatBits<T>(0) - x) & all);
      });
    }
    const V least = SplatBits<T>(least_);
    const V span = SplatBits<T>(greatest_ - least_);
    each([&](V x) TW_INLINE_LAMBDA {
      return hn::IfThenElse(span < hn::AndNot(sign, x) - least, x, x ^ sign);
    });
  }

 private:
  std::unique_ptr<const Planes> planes_;
  DType dtype_;
  uint64_t least_ = 0;  // The bits of the floats' magnitudes that have two signs.
  uint64_t greatest_ = 0;
};

StepOr MakeSigned(StepContext& context) {
  const DType dtype = context.scalar();
  TW_RETURN_IF_ERROR(context.AcceptOnly(
      dtype.is_signed_integer() || (dtype.is_real_float() && HasSign(FormatOf(dtype))),
      "a dtype with a sign"));
  return ForScalarBits<Signed>(context, context.OwnPlanes(), dtype);
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeSigned);

extern constexpr StepRow kSignedStep = {
    .name = "signed",
    .parameters = {},
    .summary = "Gives each element a random sign.",
    .make = [](StepContext& context) { return HWY_DYNAMIC_DISPATCH(MakeSigned)(context); },
    .plane_group = 2,
    .magnitude = SameMagnitude,
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

}  // namespace tensorwell::internal
#endif

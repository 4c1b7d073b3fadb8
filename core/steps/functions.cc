#include <utility>

#include "tensorwell/core/kernel/arithmetic.h"
#include "tensorwell/core/kernel/math.h"
#include "tensorwell/core/steps/step.h"

// exp, log, sigmoid and softplus.
namespace tensorwell::internal {
namespace {

template <class W>
class FunctionStep final : public StepSource {
 public:
  FunctionStep(SharedSource before, Function function)
      : StepSource(std::move(before), sizeof(W) * (function == Function::kSoftplus ? 3 : 2)),
        function_(function) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    before().Sample(tile, out);
    Apply(function_, reinterpret_cast<W*>(out), tile.padded_count() * kGroupScalars);
  }

 private:
  Function function_;
};

template <Function kFunction>
StepOr NewFunctionStep(StepContext& context) {
  TW_RETURN_IF_ERROR(context.AcceptOnlyFloats());
  Input x = context.TakeInWorkingType();
  x.source = context.single()
                 ? SharedSource(std::make_shared<FunctionStep<float>>(x.source, kFunction))
                 : std::make_shared<FunctionStep<double>>(x.source, kFunction);
  return context.Finish(std::move(x));
}

}  // namespace

extern constexpr StepRow kExpStep = {
    .name = "exp",
    .parameters = {},
    .summary = "e to the power of each element.",
    .make = NewFunctionStep<Function::kExp>,
    .plane_group = kDrawsNothing,
    .magnitude = [](const Call&, double before) -> Magnitude { return math::Exp(before); },
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

extern constexpr StepRow kLogStep = {
    .name = "log",
    .parameters = {},
    .summary = "The natural logarithm of each element.",
    .make = NewFunctionStep<Function::kLog>,
    .plane_group = kDrawsNothing,
    .magnitude = nullptr,
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

extern constexpr StepRow kSigmoidStep = {
    .name = "sigmoid",
    .parameters = {},
    .summary = "1 / (1 + exp(-x)) of each element.",
    .make = NewFunctionStep<Function::kSigmoid>,
    .plane_group = kDrawsNothing,
    .magnitude = UnitMagnitude,
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

extern constexpr StepRow kSoftplusStep = {
    .name = "softplus",
    .parameters = {},
    .summary = "log(1 + exp(x)) of each element.",
    .make = NewFunctionStep<Function::kSoftplus>,
    .plane_group = kDrawsNothing,
    .magnitude = [](const Call&, double before) -> Magnitude { return before + 0.7; },
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

}  // namespace tensorwell::internal

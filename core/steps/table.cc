#include <functional>
#include <span>

#include "tensorwell/core/steps/step.h"

namespace tensorwell {
namespace internal {

// Every step, in the order of the docs. Each is defined in its own file.
// clang-format off
#define TW_STEP_ROWS \
  kSprinkleStep, \
  kSignedStep, \
  kRoundStep, \
  kTrilStep, \
  kTriuStep, \
  kSymmetricStep, \
  kSparseStep, \
  kPadStep, \
  kAddStep, \
  kMulStep, \
  kDivStep, \
  kModStep, \
  kClipStep, \
  kAbsStep, \
  kExpStep, \
  kLogStep, \
  kSigmoidStep, \
  kSoftplusStep, \
  kPutStep, \
  kSoftmaxStep, \
  kNormalizeStep, \
  kSortStep, \
  kCumsumStep, \
  kQuantizeStep, \
  kScalesStep, \
  kDequantizeStep
// clang-format on

extern const StepRow TW_STEP_ROWS;
constexpr std::reference_wrapper<const StepRow> kStepRows[] = {TW_STEP_ROWS};

const StepRow& RowOfStep(const Step& step) { return RowNamed(kStepRows, step.name); }

}  // namespace internal

std::span<const Signature> StepSignatures() {
  static const auto kSignatures = internal::SignaturesOf(internal::kStepRows);
  return kSignatures;
}

}  // namespace tensorwell

#include <utility>

#include "tensorwell/core/operands/ordering.h"
#include "tensorwell/core/steps/step.h"

// sort and cumsum.
namespace tensorwell::internal {
namespace {

StepOr NewSort(StepContext& context) {
  TW_RETURN_IF_ERROR(context.AcceptOnlyReal());
  TW_RETURN_IF_ERROR(context.RequireAxes(1));
  TW_ASSIGN_OR_RETURN(const double descending, context.arguments().Real("descending", 0));
  return context.Finish(SortedRows(context.TakeInput(), descending != 0));
}

StepOr NewCumsum(StepContext& context) {
  TW_RETURN_IF_ERROR(context.AcceptOnlyReal());
  TW_RETURN_IF_ERROR(context.RequireAxes(1));
  return context.Finish(RunningSums(context.TakeInput()));
}

}  // namespace

constexpr Parameter kSortParameters[] = {
    {"descending", Parameter::kFlag, Parameter::kNamed, "false"}};

extern constexpr StepRow kSortStep = {
    .name = "sort",
    .parameters = kSortParameters,
    .summary = "Puts each row in order, with NaN as the greatest.",
    .make = NewSort,
    .plane_group = kDrawsNothing,
    .magnitude = SameMagnitude,
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

extern constexpr StepRow kCumsumStep = {
    .name = "cumsum",
    .parameters = {},
    .summary = "The running sums of each row.",
    .make = NewCumsum,
    .plane_group = kDrawsNothing,
    .magnitude = nullptr,
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

}  // namespace tensorwell::internal

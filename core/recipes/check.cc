#include "tensorwell/core/recipes/check.h"

#include "tensorwell/core/spec/arguments.h"
#include "tensorwell/core/spec/operand.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {

absl::Status CheckDistribution(Distribution& distribution) {
  if (!distribution.name.empty() || distribution.steps.empty() || !distribution.arguments.empty()) {
    TW_RETURN_IF_ERROR(CheckCall(DistributionSignatures(), "distribution", distribution).status());
  }
  TW_RETURN_IF_ERROR(CheckStepCount(distribution.steps.size()));
  for (Step& step : distribution.steps)
    TW_RETURN_IF_ERROR(CheckCall(StepSignatures(), "step", step).status());
  return CheckWrittenSize(distribution);
}

}  // namespace tensorwell::internal

#include "tensorwell/core/datasets/save.h"

#include "tensorwell/core/datasets/internal/contents.h"
#include "tensorwell/core/datasets/internal/layout.h"
#include "tensorwell/core/status.h"

namespace tensorwell {

absl::Status SavePlan(const Plan& plan, const std::filesystem::path& path,
                      const DatasetOptions& options, const OutputOptions& output) {
  TW_ASSIGN_OR_RETURN(const internal::PlannedFile file, internal::WholePlanFile(plan.resolved()));
  internal::Contents contents({.read = options.read,
                               .batch_source = internal::BatchSourceOf(options),
                               .on_progress = options.on_progress});
  contents.Foresee(file);
  return WriteFile(path, file.size(), contents.OfFile(file), output);
}

}  // namespace tensorwell

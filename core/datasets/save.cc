#include "tensorwell/core/datasets/save.h"

#include "tensorwell/core/datasets/internal/content_producer.h"
#include "tensorwell/core/datasets/internal/layout.h"
#include "tensorwell/core/status.h"

namespace tensorwell {

absl::Status SavePlan(const Plan& plan, const std::filesystem::path& path,
                      const DatasetOptions& options, const OutputOptions& output) {
  TW_ASSIGN_OR_RETURN(const internal::PlannedFile file, internal::WholePlanFile(plan.resolved()));
  internal::ContentProducer producer({.read = options.read,
                                      .batch_source = internal::BatchSourceOf(options),
                                      .on_progress = options.on_progress});
  producer.BatchPiecesOf(file);
  return WriteFile(path, file.size(), producer.OfFile(file), output);
}

}  // namespace tensorwell

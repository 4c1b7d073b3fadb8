#include "tensorwell/core/datasets/save.h"

#include "absl/functional/function_ref.h"
#include "tensorwell/core/datasets/internal/content_producer.h"
#include "tensorwell/core/datasets/internal/layout.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

absl::Status SaveWith(const Plan& plan, const DatasetOptions& options,
                      absl::FunctionRef<absl::Status(uint64_t, const ChunkSource&)> write) {
  TW_ASSIGN_OR_RETURN(const internal::PlannedFile file, internal::WholePlanFile(plan.resolved()));
  internal::ContentProducer producer({.read = options.read,
                                      .batch_source = internal::BatchSourceOf(options),
                                      .on_progress = options.on_progress});
  producer.BatchPiecesOf(file);
  return write(file.size(), producer.OfFile(file));
}

}  // namespace

absl::Status SavePlan(const Plan& plan, const std::filesystem::path& path,
                      const DatasetOptions& options, const OutputOptions& output) {
  return SaveWith(plan, options, [&](uint64_t size, const ChunkSource& source) {
    return WriteFile(path, size, source, output);
  });
}

absl::Status SavePlanIn(const Plan& plan, Store& store, const std::string& name,
                        const DatasetOptions& options) {
  return SaveWith(plan, options, [&](uint64_t size, const ChunkSource& source) {
    return store.Put(name, size, source);
  });
}

}  // namespace tensorwell

#include "tensorwell/core/datasets/dataset.h"

#include <system_error>
#include <utility>

#include "tensorwell/core/datasets/internal/layout.h"
#include "tensorwell/core/datasets/internal/shard_reader.h"
#include "tensorwell/core/datasets/internal/stored_plan.h"
#include "tensorwell/core/status.h"

namespace tensorwell {

namespace fs = std::filesystem;

std::string_view BadShardKindName(BadShard::Kind kind) {
  constexpr std::string_view kNames[] = {"missing", "short",      "swapped",
                                         "corrupt", "unreadable", "unexpected"};
  return kNames[kind];
}

Dataset::Dataset(Plan plan, std::shared_ptr<Store> store)
    : plan_(std::move(plan)),
      store_(std::move(store)),
      shards_(std::make_shared<internal::ShardReader>(plan_, store_)) {}

absl::StatusOr<Dataset> Dataset::Create(const Plan& plan, const fs::path& folder) {
  return CreateIn(plan, LocalStore(folder));
}

absl::StatusOr<Dataset> Dataset::CreateIn(const Plan& plan, std::shared_ptr<Store> store) {
  TW_ASSIGN_OR_RETURN(Plan stored, internal::AgreeOnPlan(plan, *store));
  return Dataset(std::move(stored), std::move(store));
}

absl::StatusOr<Dataset> Dataset::Open(const fs::path& folder) { return OpenIn(LocalStore(folder)); }

absl::StatusOr<Dataset> Dataset::OpenIn(std::shared_ptr<Store> store) {
  TW_ASSIGN_OR_RETURN(Plan stored, internal::ReadStoredPlan(*store));
  return Dataset(std::move(stored), std::move(store));
}

absl::Status Dataset::CheckFolder(const Plan& plan, const fs::path& folder) {
  const absl::Status status = internal::MatchStoredPlan(plan, *LocalStore(folder)).status();
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

absl::StatusOr<Reader> Dataset::OpenTensor(std::string_view name, const Window& window) const {
  const PlannedTensor* tensor = internal::FindTensor(plan_.resolved(), name);
  if (tensor == nullptr) return Invalid("the dataset has no tensor called %s", Quote(name));
  return tensor->generator.OpenStored(shards_->BytesOf(*tensor), window);
}

void Dataset::RemoveLeftovers() const {
  store_->RemoveLeftovers(internal::TensorFolders(plan_.resolved()));
}

absl::StatusOr<Plan> LoadPlanOrDataset(const fs::path& path) {
  std::error_code ignored;
  if (path == "-" || !fs::is_directory(path, ignored)) return Plan::Load(path);
  return internal::ReadStoredPlan(*LocalStore(path));
}

}  // namespace tensorwell

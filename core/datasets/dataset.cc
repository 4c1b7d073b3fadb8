#include "tensorwell/core/datasets/dataset.h"

#include <algorithm>
#include <map>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "tensorwell/core/datasets/internal/shard_file.h"
#include "tensorwell/core/datasets/internal/share_run.h"
#include "tensorwell/core/files/internal/posix.h"
#include "tensorwell/core/files/output_file.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

namespace fs = std::filesystem;
using internal::QuotePath;

// Any file in the tensors' folders that is named as a shard is. Empty if there is none.
fs::path FindAnyShard(const Plan& plan, const fs::path& folder) {
  for (const PlannedTensor& tensor : plan.tensors()) {
    std::error_code error;
    for (fs::directory_iterator entry(folder / tensor.name, error), end; !error && entry != end;
         entry.increment(error)) {
      const fs::path& path = entry->path();
      if (FormatForExtension(path.extension().native()) &&
          std::ranges::all_of(path.stem().string(), absl::ascii_isdigit)) {
        return path;
      }
    }
  }
  return {};
}

// Refuses a folder that cannot be made, because a file has its name or a parent's.
absl::Status CheckNoFileInTheWay(const fs::path& folder) {
  for (fs::path path = folder; path.has_relative_path(); path = path.parent_path()) {
    std::error_code ignored;
    const fs::file_status status = fs::status(path, ignored);
    if (fs::is_directory(status)) break;
    if (fs::exists(status)) {
      return absl::FailedPreconditionError(absl::StrFormat(
          "cannot create the folder %s: %s is a file", QuotePath(folder), QuotePath(path)));
    }
  }
  return absl::OkStatus();
}

// The dataset in `folder`, which must have this plan. NOT_FOUND if one could be made there.
absl::StatusOr<Dataset> OpenMatching(const Plan& plan, const fs::path& folder) {
  TW_RETURN_IF_ERROR(CheckNoFileInTheWay(folder));
  for (const PlannedTensor& tensor : plan.tensors()) {
    TW_RETURN_IF_ERROR(internal::CheckTensorFolder(folder / tensor.name));
  }
  // A worker stores the plan before any shard, so looking in the other order cannot be misled.
  const fs::path shard = FindAnyShard(plan, folder);
  absl::StatusOr<Dataset> dataset = Dataset::Open(folder);
  if (absl::IsNotFound(dataset.status()) && !shard.empty()) {
    return Invalid("%s has shards, such as %s, but no %s to say what they are; use a new folder",
                   QuotePath(folder), QuotePath(shard), kStoredPlanName);
  }
  TW_RETURN_IF_ERROR(dataset.status());
  const std::string difference = dataset->plan().DifferenceFrom(plan);
  if (difference.empty()) return dataset;
  return Invalid("%s holds a different plan: in yours, %s. Use a new folder, or the plan in %s",
                 QuotePath(folder), difference, QuotePath(folder / kStoredPlanName));
}

// Tensors "W" and "w" are fine, unless the file system would give them one folder.
absl::Status CheckNamesStayApart(const Plan& plan, const fs::path& folder) {
  std::map<std::string, std::string> names_by_lower_case;
  for (const PlannedTensor& tensor : plan.tensors()) {
    const auto [other, is_new] =
        names_by_lower_case.emplace(absl::AsciiStrToLower(tensor.name), tensor.name);
    if (is_new) continue;
    TW_RETURN_IF_ERROR(CreateFolders(folder / tensor.name));
    std::error_code ignored;
    if (fs::equivalent(folder / tensor.name, folder / other->second, ignored)) {
      return Invalid("tensors %s and %s would share a folder on this file system; rename one",
                     Quote(other->second), Quote(tensor.name));
    }
  }
  return absl::OkStatus();
}

// Of several workers that race to store a plan, exactly one does.
absl::Status StoreUnlessPresent(const Plan& plan, const fs::path& folder) {
  const std::string json = plan.ToJson();
  if (json.size() > kMaxPlanBytes) {
    return Invalid("the plan takes %s with its parameter tensors; make them smaller",
                   FormatByteCount(json.size()));
  }
  TW_RETURN_IF_ERROR(CreateFolders(folder));
  TW_RETURN_IF_ERROR(CheckNamesStayApart(plan, folder));
  TW_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Open(folder / kStoredPlanName,
                                                        {.existing = OutputOptions::kKeep}));
  TW_RETURN_IF_ERROR(file.Append(std::as_bytes(std::span(json))));
  const absl::Status status = file.Commit();
  return absl::IsAlreadyExists(status) ? absl::OkStatus() : status;
}

}  // namespace

std::string_view BadShardKindName(BadShard::Kind kind) {
  constexpr std::string_view kNames[] = {"missing", "short", "swapped", "corrupt", "unreadable"};
  return kNames[kind];
}

Dataset::Dataset(Plan plan, fs::path folder) : plan_(std::move(plan)), folder_(std::move(folder)) {}

absl::StatusOr<Dataset> Dataset::Create(const Plan& plan, const fs::path& folder) {
  absl::StatusOr<Dataset> dataset = OpenMatching(plan, folder);
  if (!absl::IsNotFound(dataset.status())) return dataset;
  TW_RETURN_IF_ERROR(StoreUnlessPresent(plan, folder));
  return OpenMatching(plan, folder);
}

absl::StatusOr<Dataset> Dataset::Open(const fs::path& folder) {
  TW_RETURN_IF_ERROR(internal::CheckPath(folder));
  const fs::path path = folder / kStoredPlanName;
  const absl::StatusOr<std::string> text = ReadWholeFile(path, kMaxPlanBytes);
  if (absl::IsNotFound(text.status())) {
    return absl::NotFoundError(absl::StrFormat(
        "%s is not a dataset, for it has no %s; give the folder that `dataset write` made",
        QuotePath(folder), kStoredPlanName));
  }
  TW_RETURN_IF_ERROR(text.status());
  absl::StatusOr<Plan> plan = Plan::Parse(*text);
  if (absl::IsInvalidArgument(plan.status())) {
    return absl::DataLossError(absl::StrFormat("the stored plan %s is damaged: %s", QuotePath(path),
                                               plan.status().message()));
  }
  if (!plan.ok()) return Annotate(plan.status(), QuotePath(path));
  return Dataset(*std::move(plan), folder);
}

absl::Status Dataset::CheckFolder(const Plan& plan, const fs::path& folder) {
  const absl::Status status = OpenMatching(plan, folder).status();
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

absl::StatusOr<DatasetReport> Dataset::Write(const Share& share,
                                             const DatasetOptions& options) const {
  return internal::RunShare(*this, internal::Task::kWrite, share, options);
}

absl::StatusOr<DatasetReport> Dataset::Verify(const Share& share,
                                              const DatasetOptions& options) const {
  return internal::RunShare(*this, internal::Task::kVerify, share, options);
}

absl::StatusOr<DatasetReport> Dataset::Repair(const Share& share,
                                              const DatasetOptions& options) const {
  return internal::RunShare(*this, internal::Task::kRepair, share, options);
}

void Dataset::RemoveLeftovers() const {
  RemoveAbandonedTemporaries(folder_);
  for (const PlannedTensor& tensor : plan_.tensors()) {
    const fs::path folder = folder_ / tensor.name;
    if (internal::CheckTensorFolder(folder).ok()) RemoveAbandonedTemporaries(folder);
  }
}

}  // namespace tensorwell

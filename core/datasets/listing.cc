// Dataset::Status and Dataset::CheckWhole.

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tensorwell/core/base/cancellation_poll.h"
#include "tensorwell/core/datasets/dataset.h"
#include "tensorwell/core/datasets/internal/layout.h"
#include "tensorwell/core/files/internal/posix.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

// The sizes of those of the plan's files that a store has.
struct ListedSizes {
  std::vector<std::pair<uint64_t, uint64_t>> shards;  // By index, sorted.
  std::map<std::string, std::optional<uint64_t>, std::less<>> side_files;
};

absl::Status ListSizes(const internal::ResolvedPlan& plan, Store& store, ListedSizes& listed) {
  constexpr size_t kStepsPerFile = 1024;
  const internal::CancellationPoll poll;
  const auto note = [&](std::string_view name, std::optional<uint64_t> given) -> absl::Status {
    TW_RETURN_IF_ERROR(poll.Step(kStepsPerFile));
    const std::optional<uint64_t> index = internal::FindShard(plan, name);
    const auto side_file = listed.side_files.find(name);
    if (!index && side_file == listed.side_files.end()) return absl::OkStatus();
    const absl::StatusOr<uint64_t> size = given ? *given : store.Stat(std::string(name));
    if (!size.ok()) return absl::IsNotFound(size.status()) ? absl::OkStatus() : size.status();
    if (index) {
      listed.shards.emplace_back(*index, *size);
    } else {
      side_file->second = *size;
    }
    return absl::OkStatus();
  };
  TW_RETURN_IF_ERROR(store.List("", note));
  std::ranges::sort(listed.shards);
  // A folder that changes while it is listed may show a name twice.
  const auto repeats =
      std::ranges::unique(listed.shards, {}, &std::pair<uint64_t, uint64_t>::first);
  listed.shards.erase(repeats.begin(), repeats.end());
  return absl::OkStatus();
}

// Returns whether the file is whole.
bool CountFile(const std::string& path, std::optional<uint64_t> size, uint64_t right_size,
               DatasetStatus& status) {
  if (size == right_size) return true;
  FileList& list = !size ? status.missing : *size < right_size ? status.too_short : status.too_long;
  ++list.count;
  if (list.paths.size() < FileList::kMaxPaths) list.paths.push_back(path);
  return false;
}

void CountMissing(const internal::ResolvedPlan& plan, uint64_t first, uint64_t end,
                  FileList& list) {
  list.count += end - first;
  for (; first < end && list.paths.size() < FileList::kMaxPaths; ++first) {
    list.paths.push_back(internal::ShardPath(plan, first));
  }
}

}  // namespace

absl::StatusOr<DatasetStatus> Dataset::Status() const {
  const internal::ResolvedPlan& plan = plan_.resolved();
  const std::vector<internal::PlannedFile> side_files = internal::SideFiles(plan);
  ListedSizes listed;
  for (const internal::PlannedFile& file : side_files) listed.side_files[file.path] = std::nullopt;
  TW_RETURN_IF_ERROR(ListSizes(plan, *store_, listed));

  DatasetStatus status{.shard_count = plan.shard_count, .byte_size = plan.byte_size};
  internal::ShardSizes sizes(plan);
  uint64_t next = 0;
  for (const auto& [index, size] : listed.shards) {
    CountMissing(plan, std::exchange(next, index + 1), index, status.missing);
    const Shard shard = plan_.shard(index);
    TW_ASSIGN_OR_RETURN(const uint64_t right_size, sizes.OfFile(shard, index));
    if (!CountFile(shard.path, size, right_size, status)) continue;
    ++status.whole_count;
    status.whole_bytes += shard.byte_size;
  }
  CountMissing(plan, next, plan.shard_count, status.missing);
  for (const internal::PlannedFile& file : side_files) {
    CountFile(file.path, listed.side_files[file.path], file.size(), status);
  }
  return status;
}

absl::Status Dataset::CheckWhole() const {
  constexpr size_t kNamedFiles = 5;
  TW_ASSIGN_OR_RETURN(const DatasetStatus status, Status());
  if (status.ok()) return absl::OkStatus();
  std::string text =
      FormatText("the dataset %s is not whole", internal::QuotePath(store_->location()));
  for (const auto& [problem, list] :
       {std::pair("missing", &status.missing), std::pair("short", &status.too_short),
        std::pair("too long", &status.too_long)}) {
    if (list->count == 0) continue;
    AppendText(&text, "; %d %s %s: ", list->count, list->count == 1 ? "file is" : "files are",
               problem);
    for (size_t i = 0; i < std::min(kNamedFiles, list->paths.size()); ++i) {
      text += (i == 0 ? "" : ", ") + internal::QuotePath(list->paths[i]);
    }
    if (list->count > kNamedFiles) text += ", ...";
  }
  text += ". Let its workers finish, or write it again";
  return status.missing.count > 0 ? absl::NotFoundError(text) : absl::DataLossError(text);
}

}  // namespace tensorwell

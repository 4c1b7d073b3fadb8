#include "tensorwell/core/datasets/internal/write_conflicts.h"

#include <algorithm>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

// Whether the file comes right, after this worker's `failure` to store it.
absl::StatusOr<bool> AwaitRival(Store& store, const PlannedFile& file, Contents& contents,
                                Examiner& examiner, const absl::Status& failure) {
  Patience patience;
  std::string last_fault;
  do {
    if (IsCancelled(contents.cancellation())) return absl::CancelledError("cancelled");
    const absl::StatusOr<uint64_t> size = store.Stat(file.path);
    if (!size.ok()) {
      // Only the loser of a race may have yet to see the winner's file.
      if (absl::IsNotFound(size.status()) && absl::IsUnavailable(failure)) continue;
      break;
    }
    std::optional<BadShard> bad = WrongSize(file, *size);
    if (*size == file.size()) {
      TW_ASSIGN_OR_RETURN(bad, examiner.Examine(file, contents));
    }
    if (!bad) return true;
    // The rival is still at work if the file grows, or its first wrong element moves on. An error's
    // text may differ each time.
    const std::string fault = bad->kind == BadShard::kUnreadable ? "unreadable" : bad->detail;
    if (std::exchange(last_fault, fault) != fault) patience = {};
  } while (patience.Wait());
  return false;
}

}  // namespace

bool Patience::Wait() {
  using std::chrono::milliseconds;
  const auto waited = std::chrono::steady_clock::now() - start_;
  if (waited > milliseconds(5000)) return false;
  std::this_thread::sleep_for(
      std::clamp<std::chrono::nanoseconds>(waited, milliseconds(10), milliseconds(250)));
  return true;
}

bool MayBeARival(const absl::Status& status) {
  return absl::IsPermissionDenied(status) || absl::IsUnavailable(status) ||
         absl::IsFailedPrecondition(status) || absl::IsDataLoss(status) ||
         absl::IsAlreadyExists(status);
}

absl::StatusOr<bool> PutBesideRivals(Store& store, const PlannedFile& file, Contents& contents,
                                     Examiner& examiner) {
  constexpr int kMaxAttempts = 3;
  for (int attempt = 1;; ++attempt) {
    absl::Status status = store.Put(file.path, file.size(), contents.OfFile(file));
    if (status.ok()) return true;
    // A rival that finishes first may end this worker's upload, which is then not found.
    if (!contents.status().ok() || !(MayBeARival(status) || absl::IsNotFound(status)))
      return status;
    TW_ASSIGN_OR_RETURN(const bool is_right, AwaitRival(store, file, contents, examiner, status));
    if (is_right) return false;
    // Otherwise a rival has spoilt what was written in place, and then stopped.
    if (!absl::IsDataLoss(status) || attempt == kMaxAttempts) return status;
  }
}

}  // namespace tensorwell::internal

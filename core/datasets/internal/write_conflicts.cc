#include "tensorwell/core/datasets/internal/write_conflicts.h"

#include <algorithm>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

// After this worker's `failure` to store the file, waits to see whether another worker stores it.
absl::StatusOr<bool> AwaitOtherWriter(Store& store, const PlannedFile& file,
                                      ContentProducer& producer, FileVerifier& verifier,
                                      const absl::Status& failure) {
  ConflictWait wait;
  std::string last_fault;
  do {
    if (IsCancelled(producer.cancellation())) return absl::CancelledError("cancelled");
    const absl::StatusOr<uint64_t> size = store.Stat(file.path);
    if (!size.ok()) {
      // A missing file is worth waiting for only after a lost race, since the winner's file may not
      // be visible yet.
      if (absl::IsNotFound(size.status()) && absl::IsUnavailable(failure)) continue;
      break;
    }
    std::optional<BadShard> bad = WrongSize(file, *size);
    if (*size == file.size()) {
      TW_ASSIGN_OR_RETURN(bad, verifier.Verify(file, producer));
    }
    if (!bad) return true;
    // The wait starts again while the other worker makes progress, which shows as a change in the
    // file's size or its first wrong element. A read error's text may vary, and so does not count.
    const std::string fault = bad->kind == BadShard::kUnreadable ? "unreadable" : bad->detail;
    if (std::exchange(last_fault, fault) != fault) wait = {};
  } while (wait.Sleep());
  return false;
}

}  // namespace

bool ConflictWait::Sleep() {
  using std::chrono::milliseconds;
  const auto waited = std::chrono::steady_clock::now() - start_;
  if (waited > milliseconds(5000)) return false;
  std::this_thread::sleep_for(
      std::clamp<std::chrono::nanoseconds>(waited, milliseconds(10), milliseconds(250)));
  return true;
}

bool MayBeConflict(const absl::Status& status) {
  return absl::IsPermissionDenied(status) || absl::IsUnavailable(status) ||
         absl::IsFailedPrecondition(status) || absl::IsDataLoss(status) ||
         absl::IsAlreadyExists(status);
}

absl::StatusOr<bool> PutDespiteConflicts(Store& store, const PlannedFile& file,
                                         ContentProducer& producer, FileVerifier& verifier) {
  constexpr int kMaxAttempts = 3;
  for (int attempt = 1;; ++attempt) {
    absl::Status status = store.Put(file.path, file.size(), producer.OfFile(file));
    if (status.ok()) return true;
    // A worker that finishes first may abort this one's upload, which then fails with NOT_FOUND.
    if (!producer.status().ok() || !(MayBeConflict(status) || absl::IsNotFound(status)))
      return status;
    TW_ASSIGN_OR_RETURN(const bool is_right,
                        AwaitOtherWriter(store, file, producer, verifier, status));
    if (is_right) return false;
    // DATA_LOSS means that another worker overwrote part of a file in place and then stopped, so
    // writing it again can help.
    if (!absl::IsDataLoss(status) || attempt == kMaxAttempts) return status;
  }
}

}  // namespace tensorwell::internal

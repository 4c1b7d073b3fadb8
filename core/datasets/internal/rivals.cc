#include "tensorwell/core/datasets/internal/rivals.h"

#include <algorithm>
#include <optional>
#include <thread>

#include "tensorwell/core/status.h"

namespace tensorwell::internal {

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
  absl::Status status = store.Put(file.path, file.size(), contents.OfFile(file));
  if (status.ok()) return true;
  if (!contents.status().ok() || !MayBeARival(status)) return status;

  Patience patience;
  std::optional<uint64_t> last_size;
  do {
    const absl::StatusOr<uint64_t> size = store.Stat(file.path);
    if (!size.ok()) {
      // Only the loser of a race may have yet to see the winner's file.
      if (absl::IsNotFound(size.status()) && absl::IsUnavailable(status)) continue;
      break;
    }
    if (*size == file.size()) {
      TW_ASSIGN_OR_RETURN(const std::optional<BadShard> bad, examiner.Examine(file, contents));
      if (!bad) return false;
    }
    if (last_size != *size) patience = {};  // It is growing.
    last_size = *size;
  } while (!IsCancelled(contents.cancellation()) && patience.Wait());
  return status;
}

}  // namespace tensorwell::internal

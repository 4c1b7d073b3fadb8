#pragma once

#include <chrono>

#include "absl/status/statusor.h"
#include "tensorwell/core/datasets/internal/content_producer.h"
#include "tensorwell/core/datasets/internal/file_verifier.h"
#include "tensorwell/core/files/store.h"

// Two workers may write the same file at once. Their bytes are the same, but some mounts give one
// of them an error: Mountpoint for S3 while the other has the file open, SMB while it is locked,
// and gcsfuse once it has been replaced. That worker then waits to see whether the file comes
// right.
namespace tensorwell::internal {

// Paces the retries of a worker that waits, for a few seconds, for another to finish with a file.
class ConflictWait {
 public:
  // Sleeps a little, or returns false once the time is up.
  bool Sleep();

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// Whether another worker could be the cause of a store's error.
bool MayBeConflict(const absl::Status& status);

// Stores the file and returns true. Returns false if storing it failed, but another worker stored
// the same bytes.
absl::StatusOr<bool> PutDespiteConflicts(Store& store, const PlannedFile& file,
                                         ContentProducer& producer, FileVerifier& verifier);

}  // namespace tensorwell::internal

#pragma once

#include <chrono>

#include "absl/status/statusor.h"
#include "tensorwell/core/datasets/internal/contents.h"
#include "tensorwell/core/datasets/internal/examine.h"
#include "tensorwell/core/files/store.h"

// Workers with one plan write the same bytes, but mounts fail one that meets another at a file:
// Mountpoint for S3 while it is open, SMB while it is locked, and gcsfuse once it is replaced.
namespace tensorwell::internal {

// A few seconds of waiting for another worker to finish with a file.
class Patience {
 public:
  // Sleeps a little, or returns false once the time is up.
  bool Wait();

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// Whether another worker could be the cause of a store's error.
bool MayBeARival(const absl::Status& status);

// Stores the file. False if that failed, but another worker stored the same bytes.
absl::StatusOr<bool> PutBesideRivals(Store& store, const PlannedFile& file, Contents& contents,
                                     Examiner& examiner);

}  // namespace tensorwell::internal

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "tensorwell/core/cancellation.h"
#include "tensorwell/core/files/readable_file.h"
#include "tensorwell/core/sha256.h"

namespace tensorwell::internal {

// Checks a file that was written in place, which another writer may have changed meanwhile.
class ReadBack {
 public:
  void NoteWritten(std::span<const std::byte> data);

  // DATA_LOSS unless the file, opened after its writer closed it, has just those bytes. One that
  // may not be read passes: it is write-only, or its mount allows one user at a time. Call it once.
  absl::Status Check(const absl::StatusOr<std::shared_ptr<const ReadableFile>>& file,
                     const Cancellation* cancellation = nullptr);

 private:
  Sha256 written_;
  uint64_t size_ = 0;
};

}  // namespace tensorwell::internal

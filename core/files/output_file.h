#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "tensorwell/core/cancellation.h"

namespace tensorwell {

struct OutputOptions {
  enum Existing {
    // As a shell's `>` does: follow a symbolic link, keep the file's permissions, refuse a
    // read-only file, and write straight into a device, a pipe or "-" (standard output).
    kOverwrite,
    kReplaceName,  // Take the name from whatever has it, and never follow a link.
    kKeep,         // Leave it: Commit(), or in place Open(), is then ALREADY_EXISTS.
  };
  Existing existing = kOverwrite;
  uint64_t expected_bytes = 0;  // Open() fails at once if the disk has less room than this.
  const Cancellation* cancellation = nullptr;
  bool allow_unnamed = true;  // False uses a hidden name even where an unnamed file would do.
  // Write straight to the name, in order, for a mount that cannot rename. Others then see the file
  // as it grows, and a failure leaves it short. Commit() reads it back, and is DATA_LOSS if another
  // writer has changed it.
  bool in_place = false;
};

// A file that appears whole and on disk, or not at all. Until Commit() it has no name where the
// system allows that, so even a killed process leaves nothing; elsewhere it has a hidden one.
// Destroying it uncommitted discards it. Errors name the path; a full disk is RESOURCE_EXHAUSTED.
//
// A program should ignore SIGPIPE and SIGXFSZ to get those faults as errors.
class OutputFile {
 public:
  static absl::StatusOr<OutputFile> Open(const std::filesystem::path& path,
                                         const OutputOptions& options = {});
  OutputFile(OutputFile&&) noexcept;
  OutputFile& operator=(OutputFile&&) noexcept;
  ~OutputFile();

  // After one failure, every later call fails too.
  absl::Status Append(std::span<const std::byte> data);

  // Syncs and closes the file, and only if both succeed gives it its name. Call it once, last.
  absl::Status Commit();

 private:
  class State;
  explicit OutputFile(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// Makes `path` and its missing parents, durably.
absl::Status CreateFolders(const std::filesystem::path& path);

// Whether hard links can be made in `folder`. Without them, two writers with kKeep may both win.
bool HasHardLinks(const std::filesystem::path& folder);

// Deletes the hidden temporaries that killed writers left in `folder`, where it can. It spares
// those that a process still holds, or that changed in the last ten minutes.
void RemoveAbandonedTemporaries(const std::filesystem::path& folder);

}  // namespace tensorwell

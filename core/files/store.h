#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorwell/core/files/readable_file.h"
#include "tensorwell/core/files/writer.h"

namespace tensorwell {

// The bytes of the file `name` from `offset` on, which fill `out`.
struct FileRange {
  std::string_view name;
  uint64_t offset = 0;
  std::span<std::byte> out;
};

// Named files in one place: a folder, or a prefix in a bucket. A name is "FILE" or "FOLDER/FILE".
// Several threads call it at once. Errors say where the file is; a missing one is NOT_FOUND.
class Store {
 public:
  // `size` is absent where the listing does not give it for free.
  using Visitor = std::function<absl::Status(std::string_view name, std::optional<uint64_t> size)>;

  virtual ~Store() = default;

  // Where the store is, for messages. It may be a URL.
  virtual const std::filesystem::path& location() const = 0;

  // The file's size.
  virtual absl::StatusOr<uint64_t> Stat(const std::string& name) = 0;

  virtual absl::StatusOr<std::shared_ptr<const ReadableFile>> Open(const std::string& name) = 0;

  // Fills every range, or fails. A file's ranges come together, and none is empty. By default it
  // opens each file and reads them in turn.
  virtual absl::Status ReadRanges(std::span<const FileRange> ranges);

  // Whether each read takes a round trip. A dataset then asks for fewer and larger ranges, from one
  // thread, and ReadRanges should overlap them.
  virtual bool IsRemote() const { return false; }

  // Stores the `size` bytes that `source` gives, in place of any such file. A failure leaves the
  // old file or none, or at worst one that is too short.
  virtual absl::Status Put(const std::string& name, uint64_t size, const ChunkSource& source) = 0;

  // ALREADY_EXISTS if there is such a file. Of writers that race only one wins, if DecidesRaces().
  virtual absl::Status PutIfAbsent(const std::string& name, std::string_view bytes) = 0;

  // Visits the files whose names start with `prefix`, in any order.
  virtual absl::Status List(const std::string& prefix, const Visitor& visitor) = 0;

  // Whether PutIfAbsent is atomic. If it is not, workers agree on a plan by storing and listing a
  // few empty claim files. It is called after Create().
  virtual bool DecidesRaces() { return true; }

  // Only claim files are ever removed. A store that cannot remove them keeps them, with no harm.
  virtual absl::Status Remove(const std::string& /*name*/) {
    return absl::UnimplementedError("this store removes no files");
  }

  // Whether others can see a file while it is being written. Its size then does not show that it is
  // right, so a dataset compares the files that it finds, and Put() must fail if its bytes did not
  // stay.
  virtual bool WritesInPlace() const { return false; }

  // The rest matter only where there are real folders.

  // Refuses, with no change, a store in which these folders could not be kept.
  virtual absl::Status CheckFolders(std::span<const std::string> /*names*/) { return {}; }

  // Readies the store for its first file, and for those folders.
  virtual absl::Status Create(std::span<const std::string> /*folders*/) { return {}; }

  // Deletes what killed writers left at the top and in those folders.
  virtual void RemoveLeftovers(std::span<const std::string> /*folders*/) {}
};

// A folder on a file system. For `in_place`, see OutputOptions.
std::shared_ptr<Store> LocalStore(std::filesystem::path folder, bool in_place = false);

}  // namespace tensorwell

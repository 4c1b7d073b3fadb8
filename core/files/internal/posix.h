#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "tensorwell/core/files/readable_file.h"

namespace tensorwell::internal {

// The path, fit for one line of a message. A long one keeps its end, where the file's name is.
std::string QuotePath(const std::filesystem::path& path);

// "cannot `action` `path`: reason", with the code that suits `error_number`.
absl::Status FileError(int error_number, std::string_view action,
                       const std::filesystem::path& path);

bool IsUrl(const std::filesystem::path& given);

// Refuses a path that the system would read as another: empty, with a NUL in it, or a URL.
absl::Status CheckPath(const std::filesystem::path& path);

// Owns a file descriptor. A negative one is none.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }

  // Returns an errno. Call it for a file that was written: the destructor drops the result, and
  // some file systems store the data, or fail to, only now.
  int Close();

 private:
  int fd_;
};

// Opens a regular file. Refuses a folder, a device or a pipe, and never waits on one.
absl::StatusOr<std::shared_ptr<const ReadableFile>> OpenReadable(const std::filesystem::path& path);

}  // namespace tensorwell::internal

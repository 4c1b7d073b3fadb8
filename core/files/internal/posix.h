#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace tensorwell::internal {

// The path, fit for one line of a message. A long one keeps its end, where the file's name is.
std::string QuotePath(const std::filesystem::path& path);

// "cannot `action` `path`: reason", with the code that suits `error_number`.
absl::Status FileError(int error_number, std::string_view action,
                       const std::filesystem::path& path);

// Refuses a path that the system would read as another: empty, or with a NUL in it.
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

  // Returns an errno. Call it for a file that was written: the destructor drops the result, and
  // some file systems store the data, or fail to, only now.
  int Close();

 private:
  int fd_;
};

// A regular file, open for reading at any offset.
class InputFile {
 public:
  // Refuses a folder, a device or a pipe, and never waits on one.
  static absl::StatusOr<InputFile> Open(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const { return size_; }

  // Fills all of `out`, or fails.
  absl::Status Read(uint64_t offset, std::span<std::byte> out) const;

  // The first `count` bytes, or the whole of a shorter file.
  absl::StatusOr<std::string> ReadStart(uint64_t count) const;

 private:
  InputFile(std::filesystem::path path, Descriptor descriptor, uint64_t size)
      : path_(std::move(path)), descriptor_(std::move(descriptor)), size_(size) {}

  std::filesystem::path path_;
  Descriptor descriptor_;
  uint64_t size_;
};

}  // namespace tensorwell::internal

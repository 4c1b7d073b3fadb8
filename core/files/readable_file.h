#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "absl/status/statusor.h"

namespace tensorwell {

// A file or an object, open for reading at any offset by one thread at a time.
class ReadableFile {
 public:
  virtual ~ReadableFile() = default;

  virtual const std::filesystem::path& path() const = 0;  // For messages. It may be a URL.
  virtual uint64_t size() const = 0;

  // Fills all of `out`, or fails.
  virtual absl::Status Read(uint64_t offset, std::span<std::byte> out) const = 0;

  // The first `count` bytes, or the whole of a shorter file.
  absl::StatusOr<std::string> ReadStart(uint64_t count) const;
};

}  // namespace tensorwell

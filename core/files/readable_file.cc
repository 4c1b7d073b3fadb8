#include "tensorwell/core/files/readable_file.h"

#include <algorithm>

#include "tensorwell/core/status.h"

namespace tensorwell {

absl::StatusOr<std::string> ReadableFile::ReadStart(uint64_t count) const {
  std::string bytes(std::min(count, size()), '\0');
  TW_RETURN_IF_ERROR(Read(0, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

}  // namespace tensorwell

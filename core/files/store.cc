#include "tensorwell/core/files/store.h"

#include "tensorwell/core/status.h"

namespace tensorwell {

absl::Status Store::ReadRanges(std::span<const FileRange> ranges) {
  std::shared_ptr<const ReadableFile> file;
  for (size_t i = 0; i < ranges.size(); ++i) {
    if (i == 0 || ranges[i].name != ranges[i - 1].name) {
      TW_ASSIGN_OR_RETURN(file, Open(std::string(ranges[i].name)));
    }
    TW_RETURN_IF_ERROR(file->Read(ranges[i].offset, ranges[i].out));
  }
  return absl::OkStatus();
}

}  // namespace tensorwell

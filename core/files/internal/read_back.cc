#include "tensorwell/core/files/internal/read_back.h"

#include <algorithm>
#include <vector>

#include "tensorwell/core/chunks.h"
#include "tensorwell/core/files/internal/posix.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {

void ReadBack::NoteWritten(std::span<const std::byte> data) {
  written_.Update(data);
  size_ += data.size();
}

absl::Status ReadBack::Check(const absl::StatusOr<std::shared_ptr<const ReadableFile>>& file,
                             const Cancellation* cancellation) {
  if (absl::IsPermissionDenied(file.status())) return absl::OkStatus();
  TW_RETURN_IF_ERROR(file.status());
  if ((*file)->size() == size_) {
    Sha256 found;
    std::vector<std::byte> chunk;
    for (uint64_t done = 0; done < size_; done += chunk.size()) {
      if (IsCancelled(cancellation)) return absl::CancelledError("cancelled");
      chunk.resize(std::min<uint64_t>(size_ - done, kDefaultChunkBytes));
      TW_RETURN_IF_ERROR((*file)->Read(done, chunk));
      found.Update(chunk);
    }
    if (found.FinishHex() == written_.FinishHex()) return absl::OkStatus();
  }
  return absl::DataLossError(
      FormatText("%s does not hold what was written to it; is another program writing it too?",
                 QuotePath((*file)->path())));
}

}  // namespace tensorwell::internal

#include "tensorwell/core/datasets/internal/file_verifier.h"

#include <algorithm>
#include <vector>

#include "tensorwell/core/files/compare.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

using File = std::shared_ptr<const ReadableFile>;
using Finding = absl::StatusOr<std::optional<BadShard>>;

BadShard AsBadShard(const Difference& difference, const Piece& piece) {
  BadShard bad{.kind = BadShard::kCorrupt,
               .tensor = piece.tensor->name,
               .first_bad_element = difference.coordinates,
               .detail = difference.message};
  if (difference.kind == Difference::kMissing) bad.kind = BadShard::kMissing;
  if (difference.kind == Difference::kShort) bad.kind = BadShard::kShort;
  return bad;
}

// Where the file first differs from its header and literal bytes, as far as it goes.
absl::StatusOr<std::optional<uint64_t>> FindWrongByte(const ReadableFile& file,
                                                      const PlannedFile& planned) {
  std::vector<std::byte> found;
  uint64_t offset = 0;
  for (std::span wanted : {std::as_bytes(std::span(planned.header)), planned.literal}) {
    while (!wanted.empty() && offset < file.size()) {
      found.resize(std::min<uint64_t>({wanted.size(), file.size() - offset, kDefaultChunkBytes}));
      TW_RETURN_IF_ERROR(file.Read(offset, found));
      const size_t same = std::ranges::mismatch(found, wanted).in1 - found.begin();
      if (same < found.size()) return offset + same;
      offset += found.size();
      wanted = wanted.subspan(found.size());
    }
  }
  return std::nullopt;
}

// Compares the data of a file whose header is right, or is right until the file ends.
Finding ComparePieces(const File& file, const PlannedFile& planned, ContentProducer& producer,
                      bool shows_progress = true) {
  uint64_t done = 0;
  for (const Piece& piece : planned.pieces) {
    const TensorInfo info{piece.tensor->generator.spec().dtype, WindowShape(piece.window)};
    TensorFile tensor(file, {.dtype = info.dtype,
                             .element_bytes = info.dtype.size(),
                             .shape = info.shape,
                             .data_offset = planned.header.size() + done,
                             .data_bytes = piece.byte_size,
                             .file_bytes = planned.size()});
    const ChunkSource source =
        producer.OfPiece(piece, shows_progress ? std::optional(done) : std::nullopt);
    TW_ASSIGN_OR_RETURN(const Closeness closeness,
                        CompareTensor(std::nullopt, tensor, info, source, piece.window));
    if (closeness.difference) return AsBadShard(*closeness.difference, piece);
    done += piece.byte_size;
  }
  if (file->size() == planned.size()) return std::nullopt;
  return WrongSize(planned, file->size());
}

}  // namespace

BadShard WrongSize(const PlannedFile& file, uint64_t size) {
  return {.kind = size < file.size() ? BadShard::kShort : BadShard::kCorrupt,
          .detail = FormatText("it has %d bytes, and should have %d", size, file.size())};
}

Finding FileVerifier::Verify(const PlannedFile& planned, ContentProducer& producer) {
  Finding finding = Diagnose(planned, producer);
  TW_RETURN_IF_ERROR(producer.status());
  if (finding.ok()) return finding;
  // One file that cannot be read must not hide the state of the others.
  return BadShard{.kind = BadShard::kUnreadable, .detail = std::string(finding.status().message())};
}

Finding FileVerifier::Diagnose(const PlannedFile& planned, ContentProducer& producer) {
  const absl::StatusOr<File> file = store_.Open(planned.path);
  const bool by_rows = !plan_.is_checkpoint() && !planned.pieces.empty();
  // This reads the file's own header, and so can explain how it differs from the plan's.
  const auto compare_rows = [&]() -> Finding {
    const Piece& piece = planned.pieces.front();
    TW_ASSIGN_OR_RETURN(const std::optional<Difference> difference,
                        CompareOpenFile(file, plan_.file_format(), DescribeRows(plan_, piece),
                                        producer.OfPiece(piece, 0), piece.window));
    if (!difference) return std::nullopt;
    return AsBadShard(*difference, piece);
  };
  if (!file.ok() && by_rows) return compare_rows();
  if (absl::IsNotFound(file.status())) {
    return BadShard{.kind = BadShard::kMissing, .detail = "no such file"};
  }
  TW_RETURN_IF_ERROR(file.status());

  // A dataset is the same bytes wherever it is made, so even padding and metadata must match.
  TW_ASSIGN_OR_RETURN(const std::optional<uint64_t> wrong_byte, FindWrongByte(**file, planned));
  std::optional<BadShard> bad;
  if (!wrong_byte) {
    TW_ASSIGN_OR_RETURN(bad, ComparePieces(*file, planned, producer));
    if (bad && !by_rows && bad->first_bad_element) {
      bad->detail = FormatText("in tensor %s, %s", Quote(bad->tensor), bad->detail);
    }
  } else {
    if (by_rows) {
      TW_ASSIGN_OR_RETURN(bad, compare_rows());
    }
    if (!bad) {
      const char* what = planned.pieces.empty() ? "it" : "its header";
      bad = {.kind = BadShard::kCorrupt,
             .detail = FormatText("%s%s differs at byte %d",
                                  by_rows ? "its values are right, but " : "", what, *wrong_byte)};
      if (by_rows) return bad;
    }
  }

  const bool has_other_data = bad && bad->kind == BadShard::kCorrupt &&
                              (wrong_byte || bad->first_bad_element) && !planned.pieces.empty();
  if (!has_other_data) return bad;
  TW_ASSIGN_OR_RETURN(bad->holds, FindShardIn(*file, planned, producer));
  if (!bad->holds.empty()) {
    bad->kind = BadShard::kSwapped;
    bad->detail = FormatText("it is a copy of %s: %s", bad->holds, bad->detail);
  }
  return bad;
}

// The path of another shard whose data the file has. Empty if there is none.
absl::StatusOr<std::string> FileVerifier::FindShardIn(const File& file, const PlannedFile& planned,
                                                      ContentProducer& producer) {
  std::call_once(indexed_, [&] {
    finder_.emplace(plan_, FindShard(plan_, planned.path).value_or(0), producer.cancellation());
  });
  for (const uint64_t candidate : finder_->CandidatesFor(file)) {
    TW_ASSIGN_OR_RETURN(const PlannedFile other, ShardFile(plan_, candidate));
    if (other.path == planned.path) continue;
    TW_ASSIGN_OR_RETURN(const std::optional<uint64_t> wrong_byte, FindWrongByte(*file, other));
    if (wrong_byte) continue;
    TW_ASSIGN_OR_RETURN(const std::optional<BadShard> bad,
                        ComparePieces(file, other, producer, /*shows_progress=*/false));
    if (!bad) return other.path;
  }
  return std::string();
}

}  // namespace tensorwell::internal

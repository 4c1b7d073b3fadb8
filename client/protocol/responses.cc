#include "tensorwell/client/protocol/responses.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_format.h"
#include "tensorwell/client/protocol/failure.h"
#include "tensorwell/proto/checksum.h"

namespace tensorwell::client_internal {
namespace {

constexpr size_t kSha256HexDigits = 64;
constexpr uint64_t kServing = 1;
// More than any window has. An empty axis takes two bytes to send, and far more to hold.
constexpr size_t kMaxWindowAxes = 1024;

// Zero, which is no field's tag, where a message lacks the field.
struct Tags {
  uint64_t header = 0;
  uint64_t byte_offset = 0;
  uint64_t batch_piece = 0;
  uint64_t data = 0;
  uint64_t checksum = 0;
  uint64_t heartbeat = 0;
};
constexpr Tags kTensorTags = {.header = Tag(1, kDelimited),
                              .byte_offset = Tag(2, kVarint),
                              .data = Tag(3, kDelimited),
                              .checksum = Tag(4, kFixed64),
                              .heartbeat = Tag(5, kVarint)};
constexpr Tags kBatchTags = {.batch_piece = Tag(1, kDelimited),
                             .data = Tag(2, kDelimited),
                             .checksum = Tag(3, kFixed64),
                             .heartbeat = Tag(4, kVarint)};

absl::StatusOr<Chunk> ParseChunkWith(const Tags& tags, Pieces message) {
  Chunk chunk;
  const auto read = [&](const Field& field) {
    if (field.tag == tags.header) {
      // Protobuf merges a repeated message, which is the same as joining its bytes.
      (chunk.header ? *chunk.header : chunk.header.emplace()) += Gather(field.bytes);
    } else if (field.tag == tags.data) {
      chunk.data = field.bytes;
      chunk.data_bytes = field.number;
    }
    if (field.tag == tags.byte_offset) chunk.byte_offset = field.number;
    if (field.tag == tags.checksum) chunk.checksum = field.number;
    if (field.tag == tags.batch_piece) chunk.batch_pieces.push_back(Gather(field.bytes));
    if (field.tag == tags.heartbeat) chunk.heartbeat = field.number != 0;
    return true;
  };
  if (!ReadFields(message, read)) return Malformed();
  return chunk;
}

// Each of these merges a message of that name into its last argument, and is false if it is
// malformed.

bool ReadIndexArray(Pieces message, HeaderAxis& axis) {
  return ReadFields(message, [&](const Field& field) {
    if (field.tag >> 3 == 1) return ReadRepeated(field, kVarint, axis.index_shape);
    if (field.tag >> 3 == 2) return ReadRepeated(field, kFixed64, axis.indices);
    if (field.tag == Tag(3, kDelimited)) axis.index_sha256 = Gather(field.bytes);
    return true;
  });
}

bool ReadAxisSlice(Pieces message, HeaderAxis& axis) {
  return ReadFields(message, [&](const Field& field) {
    if (field.tag == Tag(1, kVarint)) axis.start = static_cast<int64_t>(field.number);
    if (field.tag == Tag(2, kVarint)) axis.count = static_cast<int64_t>(field.number);
    if (field.tag == Tag(3, kVarint)) axis.step = static_cast<int64_t>(field.number);
    if (field.tag == Tag(4, kVarint)) axis.drop = field.number != 0;
    if (field.tag == Tag(5, kVarint)) axis.new_axis = field.number != 0;
    if (field.tag == Tag(7, kVarint)) axis.leading = field.number != 0;
    return field.tag != Tag(6, kDelimited) || ReadIndexArray(field.bytes, axis);
  });
}

bool ReadWindow(Pieces message, std::vector<HeaderAxis>& axes) {
  return ReadFields(message, [&](const Field& field) {
    if (field.tag != Tag(1, kDelimited)) return true;
    return axes.size() < kMaxWindowAxes && ReadAxisSlice(field.bytes, axes.emplace_back());
  });
}

bool ReadRange(Pieces message, Range& range) {
  return ReadFields(message, [&](const Field& field) {
    if (field.tag == Tag(1, kVarint)) range.first = field.number;
    if (field.tag == Tag(2, kVarint)) range.count = field.number;
    return true;
  });
}

bool ReadHeader(Pieces message, Header& header) {
  return ReadFields(message, [&](const Field& field) {
    if (field.tag == Tag(2, kDelimited)) header.recipe = Gather(field.bytes);
    if (field.tag >> 3 == 3) return ReadRepeated(field, kVarint, header.shape);
    if (field.tag == Tag(4, kVarint)) header.byte_size = field.number;
    if (field.tag == Tag(6, kDelimited)) return ReadWindow(field.bytes, header.window);
    return field.tag != Tag(7, kDelimited) || ReadRange(field.bytes, header.range);
  });
}

bool ReadBatchHeader(Pieces message, Header& header) {
  return ReadFields(message, [&](const Field& field) {
    if (field.tag == Tag(1, kDelimited)) header.recipe = Gather(field.bytes);
    if (field.tag == Tag(2, kDelimited)) header.slice = Gather(field.bytes);
    if (field.tag == Tag(4, kVarint)) header.byte_size = field.number;
    return field.tag >> 3 != 3 || ReadRepeated(field, kVarint, header.shape);
  });
}

bool ReadDigestTensorResponse(Pieces message, DigestResponse& response) {
  if (!response.sha256) response.sha256.emplace();
  return ReadFields(message, [&](const Field& field) {
    if (field.tag == Tag(1, kDelimited)) response.sha256 = Gather(field.bytes);
    return field.tag != Tag(2, kDelimited) || ReadHeader(field.bytes, response.header);
  });
}

}  // namespace

absl::StatusOr<Chunk> ParseChunk(Pieces message) { return ParseChunkWith(kTensorTags, message); }

absl::StatusOr<Chunk> ParseBatchChunk(Pieces message) {
  return ParseChunkWith(kBatchTags, message);
}

absl::StatusOr<Header> ParseHeader(std::string_view message) {
  Header header;
  if (!ReadHeader(std::array{std::as_bytes(std::span(message))}, header)) return Malformed();
  return header;
}

absl::StatusOr<BatchPiece> ParseBatchPiece(std::string_view message) {
  BatchPiece piece;
  const auto read = [&](const Field& field) {
    if (field.tag == Tag(1, kVarint)) piece.index = static_cast<uint32_t>(field.number);
    if (field.tag == Tag(2, kVarint)) piece.extent.byte_offset = field.number;
    if (field.tag == Tag(3, kVarint)) piece.extent.byte_count = field.number;
    return field.tag != Tag(4, kDelimited) ||
           ReadBatchHeader(field.bytes, piece.header ? *piece.header : piece.header.emplace());
  };
  if (!ReadFields(std::array{std::as_bytes(std::span(message))}, read)) return Malformed();
  return piece;
}

absl::StatusOr<DigestResponse> ParseDigestResponse(Pieces message) {
  DigestResponse response;
  const auto read = [&](const Field& field) {
    if (field.tag == Tag(2, kVarint)) response.bytes_done = field.number;
    return field.tag != Tag(1, kDelimited) || ReadDigestTensorResponse(field.bytes, response);
  };
  if (!ReadFields(message, read)) return Malformed();
  if (const auto& digest = response.sha256;
      digest && (response.header.recipe.empty() || digest->size() != kSha256HexDigits ||
                 digest->find_first_not_of("0123456789abcdef") != std::string::npos)) {
    return Malformed();
  }
  return response;
}

absl::Status ReadHealth(Pieces message) {
  uint64_t status = 0;
  const auto read = [&](const Field& field) {
    if (field.tag == Tag(1, kVarint)) status = field.number;
    return true;
  };
  if (!ReadFields(message, read)) return Malformed();
  return status == kServing ? absl::OkStatus()
                            : absl::UnavailableError("its health is NOT_SERVING");
}

absl::Status CheckChunkPlace(const Extent& chunk, uint64_t byte_offset, uint64_t end_offset,
                             size_t element_bytes) {
  if (chunk.byte_offset != byte_offset) {
    return absl::DataLossError(absl::StrFormat("a chunk has byte_offset %d, where %d was next",
                                               chunk.byte_offset, byte_offset));
  }
  const uint64_t left = end_offset - byte_offset;
  if (chunk.byte_count > left || chunk.byte_count % element_bytes != 0 ||
      (chunk.byte_count == 0 && left != 0)) {
    return absl::DataLossError(
        absl::StrFormat("the chunk at byte %d has %d bytes, where %d were left in elements of %d",
                        byte_offset, chunk.byte_count, left, element_bytes));
  }
  return absl::OkStatus();
}

absl::Status CheckChunkData(const Chunk& chunk, std::span<const std::byte> data) {
  if (ChunkChecksum(data) == chunk.checksum) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrFormat("the chunk at byte %d fails its checksum", chunk.byte_offset));
}

absl::Status CopyChunkData(const Chunk& chunk, std::span<std::byte> out) {
  auto next = out.begin();
  for (const std::span<const std::byte> piece : chunk.data) {
    next = std::copy(piece.begin(), piece.end(), next);
  }
  return CheckChunkData(chunk, out);
}

}  // namespace tensorwell::client_internal

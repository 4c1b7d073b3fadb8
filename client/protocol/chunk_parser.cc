#include "tensorwell/client/protocol/chunk_parser.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "tensorwell/client/protocol/failure.h"
#include "tensorwell/proto/checksum.h"

namespace tensorwell::client_internal {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

constexpr uint64_t Tag(uint64_t field, WireType type) { return field << 3 | type; }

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

// Walks over the pieces. Each read is false if the message ends first.
class Cursor {
 public:
  explicit Cursor(Pieces pieces) : rest_(pieces) {}

  bool AtEnd() {
    while (piece_.empty() && !rest_.empty()) {
      piece_ = rest_.front();
      rest_ = rest_.subspan(1);
    }
    return piece_.empty();
  }

  bool ReadVarint(uint64_t& value) {
    value = 0;
    for (int shift = 0; shift < 64 && !AtEnd(); shift += 7) {
      const uint64_t byte = TakeByte();
      value |= (byte & 0x7F) << shift;
      if (byte < 0x80) return true;
    }
    return false;
  }

  bool ReadFixed(int bits, uint64_t& value) {
    value = 0;
    for (int shift = 0; shift < bits; shift += 8) {
      if (AtEnd()) return false;
      value |= TakeByte() << shift;
    }
    return true;
  }

  bool ReadDelimited(uint64_t& size, std::vector<std::span<const std::byte>>& pieces) {
    if (!ReadVarint(size)) return false;
    for (uint64_t left = size; left > 0;) {
      if (AtEnd()) return false;
      pieces.push_back(Take(std::min<uint64_t>(left, piece_.size())));
      left -= pieces.back().size();
    }
    return true;
  }

 private:
  std::span<const std::byte> Take(size_t size) {
    return std::exchange(piece_, piece_.subspan(size)).first(size);
  }
  uint64_t TakeByte() { return std::to_integer<uint64_t>(Take(1).front()); }

  std::span<const std::byte> piece_;
  Pieces rest_;
};

bool ReadField(const Tags& tags, Cursor& cursor, Chunk& chunk) {
  uint64_t tag = 0;
  if (!cursor.ReadVarint(tag) || tag >> 3 == 0 || tag >> 32 != 0) return false;

  uint64_t number = 0;
  std::vector<std::span<const std::byte>> pieces;
  bool complete = false;
  switch (tag & 7) {
    case kVarint:
      complete = cursor.ReadVarint(number);
      break;
    case kFixed64:
      complete = cursor.ReadFixed(64, number);
      break;
    case kFixed32:
      complete = cursor.ReadFixed(32, number);
      break;
    case kDelimited:
      complete = cursor.ReadDelimited(number, pieces);
      break;
    default:  // Groups, which proto3 does not have.
      break;
  }
  if (!complete) return false;

  if (tag == tags.header) {
    // Protobuf merges a repeated message, which is the same as joining its bytes.
    (chunk.header ? *chunk.header : chunk.header.emplace()) += Gather(pieces);
  } else if (tag == tags.byte_offset) {
    chunk.byte_offset = number;
  } else if (tag == tags.data) {
    chunk.data = std::move(pieces);
    chunk.data_bytes = number;
  } else if (tag == tags.checksum) {
    chunk.checksum = number;
  } else if (tag == tags.batch_piece) {
    chunk.batch_pieces.push_back(Gather(pieces));
  } else if (tag == tags.heartbeat) {
    chunk.heartbeat = number != 0;
  }
  return true;
}

absl::StatusOr<Chunk> Parse(const Tags& tags, Pieces message) {
  Chunk chunk;
  for (Cursor cursor(message); !cursor.AtEnd();) {
    if (!ReadField(tags, cursor, chunk)) return Malformed();
  }
  return chunk;
}

}  // namespace

absl::StatusOr<Chunk> ParseChunk(Pieces message) { return Parse(kTensorTags, message); }
absl::StatusOr<Chunk> ParseBatchChunk(Pieces message) { return Parse(kBatchTags, message); }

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

absl::Status CopyChunkData(const Chunk& chunk, std::span<std::byte> out) {
  auto next = out.begin();
  for (const std::span<const std::byte> piece : chunk.data) {
    next = std::copy(piece.begin(), piece.end(), next);
  }
  if (ChunkChecksum(out) == chunk.checksum) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrFormat("the chunk at byte %d fails its checksum", chunk.byte_offset));
}

std::string Gather(Pieces pieces) {
  std::string bytes;
  for (const std::span<const std::byte> piece : pieces) {
    bytes.append(reinterpret_cast<const char*>(piece.data()), piece.size());
  }
  return bytes;
}

}  // namespace tensorwell::client_internal

#include "tensorwell/client/internal/chunk_parser.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "tensorwell/proto/checksum.h"

namespace tensorwell::client_internal {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

constexpr uint64_t Tag(uint64_t field, WireType type) { return field << 3 | type; }
constexpr uint64_t kHeaderTag = Tag(1, kDelimited);
constexpr uint64_t kByteOffsetTag = Tag(2, kVarint);
constexpr uint64_t kDataTag = Tag(3, kDelimited);
constexpr uint64_t kChecksumTag = Tag(4, kFixed64);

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

bool ReadField(Cursor& cursor, Chunk& chunk) {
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

  if (tag == kHeaderTag) {
    // Protobuf merges a repeated message, which is the same as joining its bytes.
    (chunk.header ? *chunk.header : chunk.header.emplace()) += Gather(pieces);
  } else if (tag == kByteOffsetTag) {
    chunk.byte_offset = number;
  } else if (tag == kDataTag) {
    chunk.data = std::move(pieces);
    chunk.data_bytes = number;
  } else if (tag == kChecksumTag) {
    chunk.checksum = number;
  }
  return true;
}

}  // namespace

absl::StatusOr<Chunk> ParseChunk(Pieces message) {
  Chunk chunk;
  for (Cursor cursor(message); !cursor.AtEnd();) {
    if (!ReadField(cursor, chunk)) return absl::DataLossError("a response is malformed");
  }
  return chunk;
}

absl::Status CheckChunkPlace(const Chunk& chunk, uint64_t byte_offset, uint64_t end_offset,
                             size_t element_bytes) {
  if (chunk.byte_offset != byte_offset) {
    return absl::DataLossError(absl::StrFormat("a chunk has byte_offset %d, where %d was next",
                                               chunk.byte_offset, byte_offset));
  }
  const uint64_t left = end_offset - byte_offset;
  if (chunk.data_bytes > left || chunk.data_bytes % element_bytes != 0 ||
      (chunk.data_bytes == 0 && left != 0)) {
    return absl::DataLossError(
        absl::StrFormat("the chunk at byte %d has %d bytes, where %d were left in elements of %d",
                        byte_offset, chunk.data_bytes, left, element_bytes));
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

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

// Reads a GenerateTensorResponse or a GenerateTensorsResponse where it lies, so that its data is
// copied once: from the transport's buffers to the destination. Protobuf's own parser would first
// gather it in a string.
namespace tensorwell::client_internal {

// One message, cut anywhere.
using Pieces = std::span<const std::span<const std::byte>>;

struct Chunk {
  // Of one tensor.
  std::optional<std::string> header;  // A serialised Header.
  uint64_t byte_offset = 0;
  // Of a batch.
  std::vector<std::string> batch_pieces;  // Each a serialised BatchPiece.

  bool heartbeat = false;
  uint64_t checksum = 0;
  std::vector<std::span<const std::byte>> data;  // Points into the message.
  size_t data_bytes = 0;
};

// Follows Protobuf's rules: any order, the last value wins, and unknown fields are skipped. Safe on
// any input; a malformed message is DATA_LOSS.
absl::StatusOr<Chunk> ParseChunk(Pieces message);
absl::StatusOr<Chunk> ParseBatchChunk(Pieces message);

// Consecutive bytes of a window.
struct Extent {
  uint64_t byte_offset = 0;
  uint64_t byte_count = 0;
};

// DATA_LOSS unless the chunk starts at `byte_offset`, and has whole elements up to `end_offset` at
// most. It may be empty only if that range is.
absl::Status CheckChunkPlace(const Extent& chunk, uint64_t byte_offset, uint64_t end_offset,
                             size_t element_bytes);

// Copies the data to `out`, which must have its size. DATA_LOSS if it fails its checksum.
absl::Status CopyChunkData(const Chunk& chunk, std::span<std::byte> out);

// The pieces in one string.
std::string Gather(Pieces pieces);

}  // namespace tensorwell::client_internal

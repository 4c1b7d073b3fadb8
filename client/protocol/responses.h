#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/client/protocol/wire.h"
#include "tensorwell/core/window.h"

// Reads the responses of tensor_service.proto. The parsers follow Protobuf's rules: fields come in
// any order, the last value wins, and unknown fields are skipped. A malformed message is DATA_LOSS.
namespace tensorwell::client_internal {

// A GenerateTensorResponse or a GenerateTensorsResponse. Its data stays where it lies, so that it
// is copied once: from the transport's buffers to the destination.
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
absl::StatusOr<Chunk> ParseChunk(Pieces message);
absl::StatusOr<Chunk> ParseBatchChunk(Pieces message);

// An AxisSlice of a header's window. An absent field is zero.
struct HeaderAxis {
  int64_t start = 0;
  int64_t count = 0;
  int64_t step = 0;
  bool drop = false;
  bool new_axis = false;
  bool leading = false;
  Shape index_shape = {};
  std::vector<int64_t> indices = {};
  std::string index_sha256 = {};  // In place of many indices.

  friend bool operator==(const HeaderAxis&, const HeaderAxis&) = default;
};

// What a client checks of a Header or a BatchHeader.
struct Header {
  std::string recipe;
  Shape shape;
  uint64_t byte_size = 0;
  std::vector<HeaderAxis> window;  // Not in a batch.
  Range range;                     // Not in a batch.
  std::string slice;               // Only in a batch.
};
absl::StatusOr<Header> ParseHeader(std::string_view message);

// Consecutive bytes of a window.
struct Extent {
  uint64_t byte_offset = 0;
  uint64_t byte_count = 0;
};

struct BatchPiece {
  uint32_t index = 0;
  Extent extent;
  std::optional<Header> header;
};
absl::StatusOr<BatchPiece> ParseBatchPiece(std::string_view message);

// A StreamDigestResponse. A heartbeat has only `bytes_done`.
struct DigestResponse {
  uint64_t bytes_done = 0;
  std::optional<std::string> sha256;  // 64 hex digits.
  Header header;
};
absl::StatusOr<DigestResponse> ParseDigestResponse(Pieces message);

// UNAVAILABLE unless the HealthCheckResponse says SERVING.
absl::Status ReadHealth(Pieces message);

// DATA_LOSS unless the chunk starts at `byte_offset`, and has whole elements up to `end_offset` at
// most. It may be empty only if that range is.
absl::Status CheckChunkPlace(const Extent& chunk, uint64_t byte_offset, uint64_t end_offset,
                             size_t element_bytes);

// DATA_LOSS unless `data`, which is the chunk's in one piece, passes its checksum.
absl::Status CheckChunkData(const Chunk& chunk, std::span<const std::byte> data);

// Copies the data to `out`, which must have its size, and checks it there.
absl::Status CopyChunkData(const Chunk& chunk, std::span<std::byte> out);

}  // namespace tensorwell::client_internal

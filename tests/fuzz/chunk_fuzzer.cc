// The input is a GenerateTensorResponse. The client's parser must agree with Protobuf's, however
// the message is cut into pieces.

#include <algorithm>
#include <string>
#include <vector>

#include "tensorwell/client/internal/chunk_parser.h"
#include "tensorwell/proto/checksum.h"
#include "tensorwell/proto/convert.h"
#include "tensorwell/tests/fuzz/checks.h"

namespace tensorwell::fuzz {
namespace {

using client_internal::Chunk;
using Bytes = std::span<const std::byte>;

void CheckAgreement(const Chunk& chunk, const v1::GenerateTensorResponse& message) {
  Require(chunk.byte_offset == message.byte_offset() && chunk.checksum == message.checksum() &&
              client_internal::Gather(chunk.data) == message.data() &&
              chunk.header.has_value() == message.has_header(),
          "the fields are those that Protobuf reads");
  if (!chunk.header) return;
  v1::Header header;
  Require(header.ParseFromString(*chunk.header) &&
              header.SerializeAsString() == message.header().SerializeAsString(),
          "the header is the one that Protobuf reads");
}

void CheckData(const Chunk& chunk) {
  std::vector<std::byte> data(chunk.data_bytes);
  const bool intact = client_internal::CopyChunkData(chunk, data).ok();
  Require(intact == (ChunkChecksum(data) == chunk.checksum), "only intact data is accepted");

  constexpr uint64_t kNext = 8, kEnd = 24, kElementBytes = 4;
  if (!client_internal::CheckChunkPlace(chunk, kNext, kEnd, kElementBytes).ok()) return;
  Require(chunk.byte_offset == kNext && !data.empty() && data.size() <= kEnd - kNext &&
              data.size() % kElementBytes == 0,
          "an accepted chunk makes progress, and fits its destination");
}

}  // namespace

void Check(std::string_view input) {
  v1::GenerateTensorResponse message;
  const bool well_formed = message.ParseFromArray(input.data(), static_cast<int>(input.size()));
  if (well_formed) {
    Accepted(FromProto(message.header().spec()));
    Accepted(FromProto(message.header().window()));
  }

  for (const size_t piece_bytes : {size_t{1}, size_t{7}, input.size()}) {
    // Each piece has its own allocation, so that AddressSanitizer sees a read past its end.
    std::vector<std::vector<std::byte>> storage(1);
    for (Bytes rest = std::as_bytes(std::span(input)); !rest.empty();) {
      const Bytes piece = rest.first(std::min(piece_bytes, rest.size()));
      storage.emplace_back(piece.begin(), piece.end());
      rest = rest.subspan(piece.size());
    }
    const std::vector<Bytes> pieces(storage.begin(), storage.end());

    const absl::StatusOr<Chunk> chunk = client_internal::ParseChunk(pieces);
    if (!chunk.ok()) {
      Require(absl::IsDataLoss(chunk.status()), "a malformed response is DATA_LOSS");
      // Protobuf takes more than any server writes: groups, and tags with bits to spare.
      Require(!well_formed || message.SerializeAsString() != input ||
                  !message.GetReflection()->GetUnknownFields(message).empty(),
              "what Protobuf writes is accepted");
      continue;
    }
    CheckData(*chunk);
    if (well_formed) CheckAgreement(*chunk, message);
  }
}

}  // namespace tensorwell::fuzz

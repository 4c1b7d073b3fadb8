// The input is a GenerateTensorResponse or a GenerateTensorsResponse. The client's parsers must
// agree with Protobuf's, however the message is cut into pieces.

#include <algorithm>
#include <string>
#include <vector>

#include "tensorwell/client/protocol/batch_query.h"
#include "tensorwell/client/protocol/chunk_parser.h"
#include "tensorwell/client/protocol/failure.h"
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
              chunk.header.has_value() == message.has_header() &&
              chunk.heartbeat == message.heartbeat(),
          "the fields are those that Protobuf reads");
  if (!chunk.header) return;
  Accepted(FromProto(message.header().spec()));
  Accepted(FromProto(message.header().window()));
  v1::Header header;
  Require(header.ParseFromString(*chunk.header) &&
              header.SerializeAsString() == message.header().SerializeAsString(),
          "the header is the one that Protobuf reads");
}

void CheckAgreement(const Chunk& chunk, const v1::GenerateTensorsResponse& message) {
  Require(chunk.checksum == message.checksum() && chunk.heartbeat == message.heartbeat() &&
              client_internal::Gather(chunk.data) == message.data() &&
              std::ssize(chunk.batch_pieces) == message.pieces_size(),
          "the fields are those that Protobuf reads");
  for (int i = 0; i < message.pieces_size(); ++i) {
    v1::BatchPiece piece;
    Require(piece.ParseFromString(chunk.batch_pieces[i]) &&
                piece.SerializeAsString() == message.pieces(i).SerializeAsString(),
            "a piece is the one that Protobuf reads");
  }
}

// Only a header of the same tensor is accepted, and a refusal may say anything.
void CheckBatchQuery(const Chunk& chunk, std::string_view input) {
  static const Reader reader = *Generator::Create({.shape = {4}})->Open({{.start = 1}});
  client_internal::BatchQuery query;
  Require(query.Add(reader, {0, 3}), "an item fits");
  for (const std::string& bytes : chunk.batch_pieces) {
    if (!query.ReadPiece(bytes, 0, /*is_first=*/true).ok()) continue;
    v1::BatchPiece piece;
    Require(piece.ParseFromString(bytes) && piece.header().recipe() == reader.generator().recipe(),
            "an accepted header is of the item");
  }
  const absl::Status refusal = absl::UnknownError(std::string(input));
  Require(!query.NameItem(refusal) || input.starts_with("tensors[0"), "only an item is named");
  Require(!client_internal::Tidy(refusal).ok(), "a failure stays one");
}

void CheckData(const Chunk& chunk) {
  std::vector<std::byte> data(chunk.data_bytes);
  const bool intact = client_internal::CopyChunkData(chunk, data).ok();
  Require(intact == (ChunkChecksum(data) == chunk.checksum), "only intact data is accepted");

  constexpr uint64_t kNext = 8, kEnd = 24, kElementBytes = 4;
  if (!client_internal::CheckChunkPlace({chunk.byte_offset, chunk.data_bytes}, kNext, kEnd,
                                        kElementBytes)
           .ok())
    return;
  Require(chunk.byte_offset == kNext && !data.empty() && data.size() <= kEnd - kNext &&
              data.size() % kElementBytes == 0,
          "an accepted chunk makes progress, and fits its destination");
}

template <class Message>
void CheckParser(std::string_view input, absl::StatusOr<Chunk> (*parse)(client_internal::Pieces)) {
  Message message;
  const bool well_formed = message.ParseFromArray(input.data(), static_cast<int>(input.size()));
  for (const size_t piece_bytes : {size_t{1}, size_t{7}, input.size()}) {
    // Each piece has its own allocation, so that AddressSanitizer sees a read past its end.
    std::vector<std::vector<std::byte>> storage(1);
    for (Bytes rest = std::as_bytes(std::span(input)); !rest.empty();) {
      const Bytes piece = rest.first(std::min(piece_bytes, rest.size()));
      storage.emplace_back(piece.begin(), piece.end());
      rest = rest.subspan(piece.size());
    }
    const std::vector<Bytes> pieces(storage.begin(), storage.end());

    const absl::StatusOr<Chunk> chunk = parse(pieces);
    CheckBatchQuery(chunk.value_or(Chunk()), input);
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

}  // namespace

void Check(std::string_view input) {
  CheckParser<v1::GenerateTensorResponse>(input, client_internal::ParseChunk);
  CheckParser<v1::GenerateTensorsResponse>(input, client_internal::ParseBatchChunk);
}

}  // namespace tensorwell::fuzz

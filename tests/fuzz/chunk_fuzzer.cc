// The input is a response of GenerateTensor, GenerateTensors or StreamDigest. The client's parsers
// must agree with Protobuf's, however the message is cut into pieces.

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "grpc/health/v1/health.pb.h"
#include "tensorwell/client/protocol/failure.h"
#include "tensorwell/client/protocol/request.h"
#include "tensorwell/client/protocol/responses.h"
#include "tensorwell/proto/checksum.h"
#include "tensorwell/proto/convert.h"
#include "tensorwell/tests/fuzz/checks.h"

namespace tensorwell::fuzz {
namespace {

using client_internal::Chunk;
using client_internal::Header;
using Bytes = std::span<const std::byte>;

bool IsSameAxis(const client_internal::HeaderAxis& axis, const v1::AxisSlice& message) {
  const v1::IndexArray& array = message.indices();
  return axis == client_internal::HeaderAxis{message.start(),
                                             message.count(),
                                             message.step(),
                                             message.drop(),
                                             message.new_axis(),
                                             message.leading(),
                                             {array.shape().begin(), array.shape().end()},
                                             {array.values().begin(), array.values().end()},
                                             array.sha256()};
}

void CheckAgreement(const Header& header, const v1::Header& message) {
  Require(header.recipe == message.recipe() && header.byte_size == message.byte_size() &&
              std::ranges::equal(header.shape, message.shape()) &&
              std::ranges::equal(header.window, message.window().axes(), IsSameAxis) &&
              header.range.first == message.range().first() &&
              header.range.count.value_or(0) == message.range().count(),
          "a header's fields are those that Protobuf reads");
}

// Protobuf takes more than any server writes: groups, tags with bits to spare, and endless windows.
template <class Message>
void CheckRefusal(const absl::Status& refusal, Message message, std::string_view input) {
  Require(absl::IsDataLoss(refusal), "a malformed response is DATA_LOSS");
  message.DiscardUnknownFields();
  Require(message.SerializeAsString() != input || input.size() > 2000,
          "what Protobuf writes is accepted");
}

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
  const absl::StatusOr<Header> ours = client_internal::ParseHeader(*chunk.header);
  ours.ok() ? CheckAgreement(*ours, header) : CheckRefusal(ours.status(), header, *chunk.header);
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
    const auto ours = client_internal::ParseBatchPiece(chunk.batch_pieces[i]);
    if (!ours.ok()) return CheckRefusal(ours.status(), piece, chunk.batch_pieces[i]);
    const Header header = ours->header.value_or(Header());
    Require(ours->index == piece.index() && ours->extent.byte_offset == piece.byte_offset() &&
                ours->extent.byte_count == piece.byte_count() &&
                ours->header.has_value() == piece.has_header() &&
                header.recipe == piece.header().recipe() &&
                header.slice == piece.header().slice() &&
                header.byte_size == piece.header().byte_size() &&
                std::ranges::equal(header.shape, piece.header().shape()),
            "a piece's fields are those that Protobuf reads");
  }
}

// Only a header of the same tensor is accepted, and a refusal may say anything.
void CheckBatchRequest(const Chunk& chunk, std::string_view input) {
  static const Reader reader = *Generator::Create({.shape = {4}})->Open({{.start = 1}});
  client_internal::CallRequest query(reader, {0, 3});
  Require(query.Add(reader, {0, 3}), "an item fits");
  for (const std::string& bytes : chunk.batch_pieces) {
    const auto piece = client_internal::ParseBatchPiece(bytes);
    if (!piece.ok() || !piece->header || !query.CheckHeader(*piece->header).ok()) continue;
    Require(piece->header->recipe == reader.generator().recipe(),
            "an accepted header is of the item");
  }
  const absl::Status refusal = absl::UnknownError(std::string(input));
  Require(
      !query.NameItem(refusal) || input.starts_with("tensors[0") || input.starts_with("tensors[1"),
      "only an item is named");
  Require(!client_internal::CleanStatus(refusal).ok(), "a failure stays one");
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
    CheckBatchRequest(chunk.value_or(Chunk()), input);
    if (!chunk.ok()) {
      CheckRefusal(chunk.status(), well_formed ? message : Message(), input);
      continue;
    }
    CheckData(*chunk);
    if (well_formed) CheckAgreement(*chunk, message);
  }
}

void CheckDigestParser(std::string_view input) {
  const std::array pieces = {std::as_bytes(std::span(input))};
  if (grpc::health::v1::HealthCheckResponse health; client_internal::ReadHealth(pieces).ok()) {
    Require(!health.ParseFromArray(input.data(), static_cast<int>(input.size())) ||
                health.status() == health.SERVING,
            "only SERVING is healthy");
  }
  const auto ours = client_internal::ParseDigestResponse(pieces);
  v1::StreamDigestResponse message;
  if (!ours.ok() || !message.ParseFromArray(input.data(), static_cast<int>(input.size()))) return;
  Require(ours->bytes_done == message.bytes_done() &&
              ours->sha256.has_value() == message.has_result() &&
              ours->sha256.value_or("") == message.result().sha256(),
          "a digest's fields are those that Protobuf reads");
  CheckAgreement(ours->header, message.result().header());
}

}  // namespace

void Check(std::string_view input) {
  CheckParser<v1::GenerateTensorResponse>(input, client_internal::ParseChunk);
  CheckParser<v1::GenerateTensorsResponse>(input, client_internal::ParseBatchChunk);
  CheckDigestParser(input);
}

}  // namespace tensorwell::fuzz

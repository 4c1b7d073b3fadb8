// The input is a request of each kind, as it comes off the wire.

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <vector>

#include "tensorwell/core/status.h"
#include "tensorwell/proto/convert.h"
#include "tensorwell/server/admission/admission.h"
#include "tensorwell/server/rpc/batch.h"
#include "tensorwell/tests/fuzz/checks.h"

namespace tensorwell::fuzz {
namespace {

using server::RequestKind;

constexpr server::Limits kLimits;

void CheckWithinLimits(const server::PreparedTensor& request) {
  const server::FillTask& task = request.task;
  const uint64_t count = request.reader.element_count();
  Require(task.first <= count && task.count <= count - task.first,
          "a task stays inside its window");
  Require(task.chunk_elements > 0 && task.block_elements > 0 &&
              task.block_elements <= server::kMaxBlockBytes / task.element_bytes,
          "a task makes progress, in blocks that fit a message");
  Require(request.header.ByteSizeLong() <= server::kMaxHeaderBytes, "a header fits a message");
  const Cost cost = request.reader.cost({.first = task.first, .count = task.count});
  Require(cost.work <= kLimits.max_work && cost.memory_bytes <= kLimits.memory_budget,
          "an admitted request is within the limits", request.header.recipe());
}

void CheckHeader(const server::PreparedTensor& request) {
  const v1::Header& header = request.header;
  Require(Must(FromProto(header.spec()), "a header's spec can be read") ==
              request.reader.generator().spec(),
          "a header has the resolved spec", header.recipe());
  Require(
      Must(FromProto(header.window()), "a header's window can be read") == request.reader.window(),
      "a header has the resolved window", header.recipe());
  Require(v1::Header().ParseFromString(header.SerializeAsString()), "a client can parse a header",
          header.recipe());
}

struct Parsed {
  v1::GenerateTensorsRequest request;
  server::Resources needs;
};

absl::StatusOr<Parsed> Parse(RequestKind kind, std::string_view input) {
  google::protobuf::io::ArrayInputStream stream(input.data(), static_cast<int>(input.size()));
  const server::RequestOutline outline = server::OutlineRequest(kind, stream, input.size());
  TW_RETURN_IF_ERROR(server::PlanParsing(outline, kLimits).status());
  Parsed parsed;
  TW_ASSIGN_OR_RETURN(parsed.request, server::ParseRequest(outline, input));
  TW_ASSIGN_OR_RETURN(parsed.needs, server::PlanCompiling(outline, parsed.request, kLimits));
  return parsed;
}

absl::StatusOr<server::PreparedTensor> Prepare(RequestKind kind, std::string_view input) {
  TW_ASSIGN_OR_RETURN(Parsed parsed, Parse(kind, input));
  return server::PrepareTensor(kind, std::move(parsed.request), kLimits);
}

// Cuts and fills a batch's first blocks, unless that is costly.
void CheckBatch(Parsed parsed) {
  constexpr uint64_t kMostWork = 100'000;
  constexpr int kMostBlocks = 50;
  const auto item_count = static_cast<uint32_t>(parsed.request.tensors().size());
  server::Batch batch(std::move(parsed.request), parsed.needs, kLimits);
  for (absl::StatusOr<bool> checked = false; !*checked;) {
    checked = batch.Advance(parsed.needs);
    if (!Accepted(checked)) return;
  }
  const server::FillTask& task = batch.task();
  Require(task.work <= kLimits.max_work && task.memory_bytes <= kLimits.memory_budget,
          "an admitted batch is within the limits");
  uint64_t position = 0;
  uint32_t headers = 0;
  for (int block = 0; block < kMostBlocks && position < task.count; ++block) {
    const server::Extent extent = task.cut(position, server::kSmallBlockBytes);
    Require(extent.count > 0 && extent.bytes <= server::kSmallBlockBytes,
            "a batch makes progress, in blocks that fit their buffers");
    std::vector<std::byte> data(extent.bytes);
    if (task.work <= kMostWork) Must(batch.Fill(position, data, {}), "a batch can be filled");
    v1::GenerateTensorsResponse response;
    batch.AddPieces(position, extent.count, response);
    uint64_t bytes = 0;
    for (const v1::BatchPiece& piece : response.pieces()) {
      headers += piece.has_header() ? 1 : 0;
      Require(piece.index() + 1 == headers, "each item has one header, in its first piece");
      bytes += piece.byte_count();
    }
    Require(bytes == extent.bytes, "the pieces add up to the data");
    position += extent.count;
  }
  Require(position < task.count || headers == item_count, "a batch sends every item");
}

}  // namespace

void Check(std::string_view input) {
  for (const RequestKind kind : {RequestKind::kDigest, RequestKind::kStreamDigest}) {
    if (const auto digest = Prepare(kind, input); Accepted(digest)) CheckWithinLimits(*digest);
  }
  if (auto batch = Parse(RequestKind::kBatch, input); Accepted(batch))
    CheckBatch(*std::move(batch));

  const absl::StatusOr<server::PreparedTensor> request = Prepare(RequestKind::kTensor, input);
  if (!Accepted(request)) return;
  CheckWithinLimits(*request);
  CheckHeader(*request);
  CheckRecipeRoundTrip(request->reader.generator());
  CheckWindowEqualsWhole(request->reader);
}

}  // namespace tensorwell::fuzz

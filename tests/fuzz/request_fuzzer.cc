// The input is a request of each kind, as it comes off the wire.

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensorwell/core/recipe.h"
#include "tensorwell/core/spec/operand.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/bad_element.h"
#include "tensorwell/proto/convert.h"
#include "tensorwell/server/admission/admission.h"
#include "tensorwell/server/rpc/batch.h"
#include "tensorwell/tests/fuzz/checks.h"

namespace tensorwell::fuzz {
namespace {

using server::RequestKind;

constexpr server::Limits kLimits;

absl::StatusOr<server::AdmittedRequest> Admit(RequestKind kind, std::string_view input) {
  google::protobuf::io::ArrayInputStream stream(input.data(), static_cast<int>(input.size()));
  std::optional<server::AdmittedRequest> admitted;
  const auto keep = [&](server::AdmittedRequest request) {
    admitted = std::move(request);
    return server::FillTask();
  };
  const server::RequestOutline outline = server::OutlineRequest(kind, stream, input.size());
  TW_ASSIGN_OR_RETURN(
      server::Preparation stages,
      server::PlanAdmission(outline, kLimits, [&] { return std::string(input); }, keep));
  while (!admitted) TW_RETURN_IF_ERROR(stages.advance(stages.needs).status());
  return *std::move(admitted);
}

void CheckWithinLimits(const server::AdmittedItem& item, const Reader& reader) {
  const uint64_t count = reader.element_count();
  Require(item.first <= count && item.count <= count - item.first,
          "a range stays inside its window");
  Require(item.blocks.chunk_elements > 0 && item.blocks.block_elements > 0 &&
              item.blocks.block_elements <= server::kMaxBlockBytes / item.element_bytes,
          "a task makes progress, in blocks that fit a message");
  Require(item.header->ByteSizeLong() <= server::kMaxHeaderBytes, "a header fits a message");
  const Cost cost = reader.cost({.first = item.first, .count = item.count});
  Require(cost.work <= kLimits.max_work && cost.memory_bytes <= kLimits.memory_budget,
          "an admitted request is within the limits", item.header->recipe());
}

void CheckHeader(const v1::Header& header, const Reader& reader) {
  const Spec& resolved = reader.generator().spec();
  Require(header.has_spec() != header.recipe().starts_with("sha256:"),
          "a header has a spec unless its recipe is too long", header.recipe());
  if (header.has_spec()) {
    const Spec spec = Must(FromProto(header.spec()), "a header's spec can be read");
    // An operand's text leaves out the stream that its name picks.
    Require(internal::HasOperands(resolved)
                ? FormatRecipe(spec, kHeaderElideAbove) == header.recipe()
                : spec == resolved,
            "a header has the resolved spec", header.recipe());
  }
  Require(Must(FromProto(header.window()), "a header's window can be read") == reader.window(),
          "a header has the resolved window", header.recipe());
  Require(v1::Header().ParseFromString(header.SerializeAsString()), "a client can parse a header",
          header.recipe());
}

void CheckFillOfBatch(const absl::Status& status) {
  const std::string message(status.message());
  Require(status.ok() ||
              (absl::IsInvalidArgument(status) && message.starts_with("tensors[") &&
               std::string_view(message).substr(message.find(' ') + 1).starts_with(kBadElement)),
          "a batch can be filled, unless it names an item with a bad element", status.ToString());
}

// Cuts and fills a batch's first blocks, unless that is costly.
void CheckBatch(server::AdmittedRequest request) {
  constexpr uint64_t kMostWork = 100'000;
  constexpr int kMostBlocks = 50;
  const size_t item_count = request.items.size();
  const uint64_t work = request.work;
  server::Batch batch(std::move(request));
  const server::FillTask task = batch.MakeTask();
  Require(work <= kLimits.max_work && task.memory_bytes <= kLimits.memory_budget,
          "an admitted batch is within the limits");
  uint64_t position = 0;
  uint32_t headers = 0;
  for (int block = 0; block < kMostBlocks && position < task.count; ++block) {
    const server::Extent extent = task.cut(position, server::kSmallBlockBytes);
    Require(extent.count > 0 && extent.bytes <= server::kSmallBlockBytes,
            "a batch makes progress, in blocks that fit their buffers");
    std::vector<std::byte> data(extent.bytes);
    if (work <= kMostWork) CheckFillOfBatch(task.fill(position, data, {}).status());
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
  if (auto batch = Admit(RequestKind::kBatch, input); Accepted(batch))
    CheckBatch(*std::move(batch));
  for (const RequestKind kind :
       {RequestKind::kDigest, RequestKind::kStreamDigest, RequestKind::kTensor}) {
    const absl::StatusOr<server::AdmittedRequest> request = Admit(kind, input);
    if (!Accepted(request)) continue;
    const Reader& reader = *Must(request->readers->ReaderOf(0), "an admitted item has a reader");
    CheckWithinLimits(request->items[0], reader);
    if (kind != RequestKind::kTensor) continue;
    CheckHeader(*request->items[0].header, reader);
    CheckRecipeRoundTrip(reader.generator());
    CheckWindowEqualsWhole(reader);
  }
}

}  // namespace tensorwell::fuzz

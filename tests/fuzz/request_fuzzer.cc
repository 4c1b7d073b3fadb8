// The input is a GenerateTensorRequest or a DigestTensorRequest, as it comes off the wire.

#include "tensorwell/proto/convert.h"
#include "tensorwell/server/admission.h"
#include "tensorwell/tests/fuzz/checks.h"

namespace tensorwell::fuzz {
namespace {

constexpr server::Limits kLimits;

void CheckWithinLimits(const server::PreparedRequest& request) {
  const server::Job& job = request.job;
  const uint64_t count = request.reader.element_count();
  Require(job.first <= count && job.count <= count - job.first, "a job stays inside its window");
  Require(job.chunk_elements > 0 && job.block_elements > 0 &&
              job.block_elements <= server::kMaxBlockBytes / job.element_bytes,
          "a job makes progress, in blocks that fit a message");
  Require(request.header.ByteSizeLong() <= server::kMaxHeaderBytes, "a header fits a message");
  const Cost cost = request.reader.cost({.first = job.first, .count = job.count});
  Require(cost.work <= kLimits.max_work && cost.memory_bytes <= kLimits.memory_budget,
          "an admitted request is within the limits", request.header.recipe());
}

void CheckHeader(const server::PreparedRequest& request) {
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

}  // namespace

void Check(std::string_view input) {
  const absl::StatusOr<server::PreparedRequest> digest = server::PrepareDigest(input, kLimits);
  if (Accepted(digest)) CheckWithinLimits(*digest);

  const absl::StatusOr<server::PreparedRequest> request = server::PrepareGenerate(input, kLimits);
  if (!Accepted(request)) return;
  CheckWithinLimits(*request);
  CheckHeader(*request);
  CheckRecipeRoundTrip(request->reader.generator());
  CheckWindowEqualsWhole(request->reader);
}

}  // namespace tensorwell::fuzz

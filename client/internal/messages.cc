#include "tensorwell/client/internal/messages.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <utility>

#include "grpc/health/v1/health.pb.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/convert.h"

namespace tensorwell::client_internal {
namespace {

using google::protobuf::util::MessageDifferencer;

// Serialised messages merge when they are joined, so one beginning serves both kinds of request.
static_assert(int{v1::GenerateTensorRequest::kSpecFieldNumber} ==
              int{v1::DigestTensorRequest::kSpecFieldNumber});
static_assert(int{v1::GenerateTensorRequest::kWindowFieldNumber} ==
              int{v1::DigestTensorRequest::kWindowFieldNumber});

constexpr size_t kSha256HexDigits = 64;

absl::Status Malformed() { return absl::DataLossError("a response is malformed"); }

absl::Status Disagreement(std::string_view what, std::string_view theirs, std::string_view ours) {
  return absl::FailedPreconditionError(
      absl::StrFormat("it resolves the %s to %s, but this client to %s; replicas that disagree "
                      "would mix two tensors, so upgrade it or leave it out",
                      what, Quote(theirs), Quote(ours)));
}

// The spec as a server receives it. An integer field has no -0, so its text can differ from ours.
absl::StatusOr<std::string> RecipeAsSent(const Spec& spec) {
  TW_ASSIGN_OR_RETURN(const v1::Spec message, ToProto(spec, kHeaderElideAbove));
  TW_ASSIGN_OR_RETURN(const Spec received, FromProto(message));
  return FormatRecipe(received, kHeaderElideAbove);
}

absl::Status CheckAgreement(const v1::Header& header, const Reader& reader) {
  TW_ASSIGN_OR_RETURN(const std::string recipe, RecipeAsSent(reader.generator().spec()));
  if (header.recipe() != recipe) return Disagreement("spec", header.recipe(), recipe);
  const Shape shape(header.shape().begin(), header.shape().end());
  if (shape != reader.shape()) {
    return Disagreement("shape", FormatShape(shape), FormatShape(reader.shape()));
  }
  if (header.byte_size() != reader.byte_size()) {
    return Disagreement("byte size", std::to_string(header.byte_size()),
                        std::to_string(reader.byte_size()));
  }
  if (!MessageDifferencer::Equivalent(header.window(),
                                      ToProto(reader.window(), kHeaderElideAbove))) {
    return Disagreement("window", "another", FormatSlice(reader.window()));
  }
  return absl::OkStatus();
}

bool IsWhole(const Window& resolved, const Shape& shape) {
  return std::ranges::equal(resolved, shape, [](const AxisSlice& axis, int64_t size) {
    return axis == AxisSlice{.start = 0, .count = size};
  });
}

}  // namespace

absl::StatusOr<Query> Query::Create(const Reader& reader) {
  // The spec goes as a message: an old server then says UNIMPLEMENTED to what it does not know,
  // where it would call a recipe invalid.
  const Spec& spec = reader.generator().spec();
  v1::GenerateTensorRequest request;
  TW_ASSIGN_OR_RETURN(*request.mutable_spec(), ToProto(spec));
  if (!IsWhole(reader.window(), spec.shape)) *request.mutable_window() = ToProto(reader.window());

  Query query(reader);
  if (!request.SerializeToString(&query.spec_and_window_)) {
    return absl::ResourceExhaustedError(
        "dist has more than 2 GiB of parameters, which no request can hold; generate in-process");
  }
  return query;
}

std::string Query::GenerateRequest(const Range& range, size_t chunk_bytes) const {
  v1::GenerateTensorRequest rest;
  *rest.mutable_range() = ToProto(range);
  rest.set_chunk_bytes(chunk_bytes);
  return spec_and_window_ + rest.SerializeAsString();
}

std::string Query::DigestRequest(const Range& range) const {
  v1::DigestTensorRequest rest;
  *rest.mutable_range() = ToProto(range);
  return spec_and_window_ + rest.SerializeAsString();
}

void Query::Anticipate(const Range& range) {
  if (const absl::StatusOr<v1::Header> header = MakeHeader(*reader_, range); header.ok()) {
    anticipated_header_ = header->SerializeAsString();
  }
}

absl::Status Query::CheckHeader(const std::string& header) const {
  if (header == anticipated_header_) return absl::OkStatus();
  v1::Header message;
  if (!message.ParseFromString(header)) return Malformed();
  return CheckAgreement(message, *reader_);
}

absl::StatusOr<std::string> Query::ReadDigest(const std::string& response,
                                              const Range& range) const {
  v1::DigestTensorResponse message;
  if (!message.ParseFromString(response) || !message.has_header() ||
      message.sha256().size() != kSha256HexDigits ||
      message.sha256().find_first_not_of("0123456789abcdef") != std::string::npos) {
    return Malformed();
  }
  TW_RETURN_IF_ERROR(CheckAgreement(message.header(), *reader_));
  if (const absl::StatusOr<Range> hashed = FromProto(message.header().range());
      !hashed.ok() || *hashed != range) {
    return absl::DataLossError("a digest is of another range");
  }
  return message.sha256();
}

absl::StatusOr<ServerInfo> ReadServerInfo(const std::string& response) {
  v1::GetServerInfoResponse message;
  if (!message.ParseFromString(response)) return Malformed();
  const v1::Limits& limits = message.limits();
  return ServerInfo{
      .version = message.version(),
      .stream_versions = {message.stream_versions().begin(), message.stream_versions().end()},
      .vector_target = message.vector_target(),
      .thread_count = static_cast<int>(message.thread_count()),
      .grpc_version = message.grpc_version(),
      .limits = {{"memory_budget_bytes", limits.memory_budget_bytes()},
                 {"max_streams", limits.max_streams()},
                 {"max_heavy_streams", limits.max_heavy_streams()},
                 {"max_request_bytes", limits.max_request_bytes()},
                 {"max_work", limits.max_work()},
                 {"max_chunk_bytes", limits.max_chunk_bytes()},
                 {"stall_timeout_seconds", limits.stall_timeout_seconds()},
                 {"drain_timeout_seconds", limits.drain_timeout_seconds()}}};
}

absl::Status ReadHealth(const std::string& response) {
  grpc::health::v1::HealthCheckResponse message;
  if (!message.ParseFromString(response)) return Malformed();
  if (message.status() == grpc::health::v1::HealthCheckResponse::SERVING) return absl::OkStatus();
  return absl::UnavailableError("its health is NOT_SERVING");
}

}  // namespace tensorwell::client_internal

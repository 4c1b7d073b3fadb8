#include "tensorwell/client/protocol/messages.h"

#include <google/protobuf/unknown_field_set.h>
#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <utility>

#include "grpc/health/v1/health.pb.h"
#include "tensorwell/client/protocol/failure.h"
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

absl::StatusOr<DigestProgress> CheckDigest(const v1::DigestTensorResponse& message,
                                           const Reader& reader, const Range& range) {
  if (!message.has_header() || message.sha256().size() != kSha256HexDigits ||
      message.sha256().find_first_not_of("0123456789abcdef") != std::string::npos) {
    return Malformed();
  }
  TW_RETURN_IF_ERROR(CheckAgreement(message.header(), reader));
  if (const absl::StatusOr<Range> hashed = FromProto(message.header().range());
      !hashed.ok() || *hashed != range) {
    return absl::DataLossError("a digest is of another range");
  }
  return DigestProgress{range.count.value_or(0) * reader.dtype().size(), message.sha256()};
}

}  // namespace

bool IsWhole(const Reader& reader) {
  return std::ranges::equal(reader.window(), reader.generator().spec().shape,
                            [](const AxisSlice& axis, int64_t size) {
                              return axis == AxisSlice{.start = 0, .count = size};
                            });
}

absl::StatusOr<Query> Query::Create(const Reader& reader) {
  // The spec goes as a message: an old server then says UNIMPLEMENTED to what it does not know,
  // where it would call a recipe invalid.
  const Spec& spec = reader.generator().spec();
  v1::GenerateTensorRequest request;
  TW_ASSIGN_OR_RETURN(*request.mutable_spec(), ToProto(spec));
  if (!IsWhole(reader)) *request.mutable_window() = ToProto(reader.window());

  Query query(reader);
  if (!request.SerializeToString(&query.spec_and_window_)) {
    return absl::ResourceExhaustedError(
        "dist has more than 2 GiB of parameters, which no request can hold; generate in-process");
  }
  return query;
}

std::string Query::GenerateRequest(const Range& range, const Delivery& delivery) const {
  v1::GenerateTensorRequest rest;
  *rest.mutable_range() = ToProto(range);
  rest.set_chunk_bytes(delivery.chunk_bytes);
  rest.set_heartbeat_seconds(delivery.heartbeat.count());
  return spec_and_window_ + rest.SerializeAsString();
}

std::string Query::DigestRequest(const Range& range) const {
  v1::DigestTensorRequest rest;
  *rest.mutable_range() = ToProto(range);
  return spec_and_window_ + rest.SerializeAsString();
}

std::string Query::StreamDigestRequest(const Range& range, const Delivery& delivery) const {
  v1::StreamDigestRequest request;
  // On the wire, a message's field is its bytes.
  request.GetReflection()->MutableUnknownFields(&request)->AddLengthDelimited(
      v1::StreamDigestRequest::kDigestFieldNumber, DigestRequest(range));
  request.set_heartbeat_seconds(delivery.heartbeat.count());
  return request.SerializeAsString();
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

absl::StatusOr<DigestProgress> Query::ReadDigest(const std::string& response,
                                                 const Range& range) const {
  v1::DigestTensorResponse message;
  if (!message.ParseFromString(response)) return Malformed();
  return CheckDigest(message, *reader_, range);
}

absl::StatusOr<DigestProgress> Query::ReadStreamDigest(const std::string& response,
                                                       const Range& range) const {
  v1::StreamDigestResponse message;
  if (!message.ParseFromString(response)) return Malformed();
  if (message.has_result()) return CheckDigest(message.result(), *reader_, range);
  return DigestProgress{
      std::min<uint64_t>(message.bytes_done(), range.count.value_or(0) * reader_->dtype().size())};
}

absl::StatusOr<ServerInfo> ReadServerInfo(const std::string& response) {
  v1::GetServerInfoResponse message;
  if (!message.ParseFromString(response)) return Malformed();
  const v1::Limits& limits = message.limits();
  ServerInfo info{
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
  // An older server has neither.
  for (const auto& [name, value] : {std::pair("max_connections", limits.max_connections()),
                                    std::pair("max_batch_tensors", limits.max_batch_tensors())}) {
    if (value != 0) info.limits.emplace_back(name, value);
  }
  return info;
}

absl::Status ReadHealth(const std::string& response) {
  grpc::health::v1::HealthCheckResponse message;
  if (!message.ParseFromString(response)) return Malformed();
  if (message.status() == grpc::health::v1::HealthCheckResponse::SERVING) return absl::OkStatus();
  return absl::UnavailableError("its health is NOT_SERVING");
}

}  // namespace tensorwell::client_internal

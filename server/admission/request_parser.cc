#include "tensorwell/server/admission/request_parser.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <bit>

#include "tensorwell/core/status.h"
#include "tensorwell/server/scheduler/limits.h"

namespace tensorwell::server {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;

// No real request comes near this, but two bytes on the wire can parse into a hundred.
constexpr int64_t kMaxFields = 1 << 16;
constexpr int64_t kFieldsPerTensor = 32;
constexpr uint64_t kParsedFieldBytes = 128;

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

int64_t AllowedFields(const RequestOutline& outline) {
  return kMaxFields + kFieldsPerTensor * static_cast<int64_t>(outline.tensors);
}

// Zero if the request has none.
uint32_t HeartbeatField(RequestKind kind) {
  switch (kind) {
    case RequestKind::kTensor:
      return v1::GenerateTensorRequest::kHeartbeatSecondsFieldNumber;
    case RequestKind::kBatch:
      return v1::GenerateTensorsRequest::kHeartbeatSecondsFieldNumber;
    case RequestKind::kStreamDigest:
      return v1::StreamDigestRequest::kHeartbeatSecondsFieldNumber;
    default:
      return 0;
  }
}

// Takes one from `allowance` for each field or packed integer that parsing would allocate. Doubles
// and indices are free: they take no more room parsed. Returns false if it runs out, or the bytes
// are malformed.
bool SpendFields(CodedInputStream& input, const google::protobuf::Descriptor& type,
                 int64_t& allowance) {
  while (const uint32_t tag = input.ReadTag()) {
    const FieldDescriptor* field = type.FindFieldByNumber(static_cast<int>(tag >> 3));
    const bool is_fixed = field != nullptr && (field->type() == FieldDescriptor::TYPE_DOUBLE ||
                                               field->type() == FieldDescriptor::TYPE_SFIXED64);
    const uint32_t wire_type = tag & 7;
    if (!(is_fixed && wire_type == kFixed64) && --allowance < 0) return false;
    int size = 0;
    if (wire_type == kVarint) {
      if (uint64_t value = 0; !input.ReadVarint64(&value)) return false;
    } else if (wire_type == kFixed64 || wire_type == kFixed32) {
      if (!input.Skip(wire_type == kFixed64 ? 8 : 4)) return false;
    } else if (wire_type != kDelimited || !input.ReadVarintSizeAsInt(&size)) {
      return false;
    } else if (field != nullptr && field->message_type() != nullptr) {
      const auto [limit, depth_left] = input.IncrementRecursionDepthAndPushLimit(size);
      if (depth_left < 0 || !SpendFields(input, *field->message_type(), allowance)) return false;
      if (!input.DecrementRecursionDepthAndPopLimit(limit)) return false;
    } else {
      if (field != nullptr && field->is_packable() && !is_fixed) allowance -= size;
      if (allowance < 0 || !input.Skip(size)) return false;
    }
  }
  return input.ConsumedEntireMessage();
}

absl::Status Parse(std::string_view bytes, int64_t max_fields, google::protobuf::Message& request) {
  const int size = static_cast<int>(bytes.size());
  const google::protobuf::Descriptor& type = *request.GetDescriptor();
  CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()), size);
  int64_t allowance = max_fields;
  if ((size <= kMaxFields || SpendFields(input, type, allowance)) &&
      request.ParseFromArray(bytes.data(), size)) {
    return absl::OkStatus();
  }
  if (allowance < 0) {
    return Invalid(
        "the request has over %d fields; only indices and a parameter's values may be so many",
        max_fields);
  }
  return Invalid("the request is not a %s; check its encoding, and that its text is UTF-8",
                 type.full_name());
}

template <class Request>
void MoveIntoBatch(Request& request, v1::GenerateTensorsRequest& batch) {
  v1::BatchItem& item = *batch.add_tensors();
  if (request.has_spec()) item.mutable_spec()->Swap(request.mutable_spec());
  if (request.tensor_case() == Request::kRecipe)
    item.mutable_recipe()->swap(*request.mutable_recipe());
  if (request.has_window()) item.mutable_window()->Swap(request.mutable_window());
  if (request.part_case() == Request::kSlice) item.mutable_slice()->swap(*request.mutable_slice());
  if (request.has_range()) item.mutable_range()->Swap(request.mutable_range());
  batch.mutable_parameter_tensors()->Swap(request.mutable_parameter_tensors());
}

}  // namespace

uint64_t RequestOutline::overhead_bytes() const {
  return std::min<uint64_t>(bytes / 2, AllowedFields(*this)) * kParsedFieldBytes;
}

RequestOutline OutlineRequest(RequestKind kind, google::protobuf::io::ZeroCopyInputStream& input,
                              size_t bytes) {
  RequestOutline outline{.kind = kind, .bytes = bytes};
  CodedInputStream fields(&input);
  for (int64_t count = 0; count < AllowedFields(outline) && outline.tensors <= kMaxBatchTensors;
       ++count) {
    const uint32_t tag = fields.ReadTag();
    const uint32_t wire_type = tag & 7;
    uint64_t value = 0;
    int size = 0;
    const bool whole =
        (wire_type == kVarint && fields.ReadVarint64(&value)) ||
        (wire_type == kFixed64 && fields.ReadLittleEndian64(&value)) ||
        (wire_type == kFixed32 && fields.Skip(4)) ||
        (wire_type == kDelimited && fields.ReadVarintSizeAsInt(&size) && fields.Skip(size));
    if (tag >> 3 == 0 || !whole) break;
    if (tag == (HeartbeatField(kind) << 3 | kFixed64)) {
      outline.heartbeat_seconds = std::bit_cast<double>(value);
    } else if (kind == RequestKind::kBatch &&
               tag == (v1::GenerateTensorsRequest::kTensorsFieldNumber << 3 | kDelimited)) {
      ++outline.tensors;
    }
  }
  return outline;
}

absl::StatusOr<v1::GenerateTensorsRequest> ParseRequest(const RequestOutline& outline,
                                                        std::string_view bytes) {
  const int64_t max_fields = AllowedFields(outline);
  v1::GenerateTensorsRequest batch;
  if (outline.kind == RequestKind::kBatch) {
    TW_RETURN_IF_ERROR(Parse(bytes, max_fields, batch));
  } else if (outline.kind == RequestKind::kTensor) {
    v1::GenerateTensorRequest request;
    TW_RETURN_IF_ERROR(Parse(bytes, max_fields, request));
    batch.set_chunk_bytes(request.chunk_bytes());
    MoveIntoBatch(request, batch);
  } else {
    v1::StreamDigestRequest request;
    TW_RETURN_IF_ERROR(outline.kind == RequestKind::kDigest
                           ? Parse(bytes, max_fields, *request.mutable_digest())
                           : Parse(bytes, max_fields, request));
    MoveIntoBatch(*request.mutable_digest(), batch);
  }
  return batch;
}

}  // namespace tensorwell::server

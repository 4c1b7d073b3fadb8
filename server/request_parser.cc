#include "tensorwell/server/request_parser.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>

#include "tensorwell/core/status.h"

namespace tensorwell::server {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;

// No real request comes near this, but two bytes on the wire can parse into a hundred.
constexpr int64_t kMaxFields = 1 << 16;

// Takes one from `allowance` for each field or packed integer that parsing would allocate. Doubles
// and indices are free: they take no more room parsed. Returns false if it runs out, or the bytes
// are malformed.
bool SpendFields(CodedInputStream& input, const Descriptor& type, int64_t& allowance) {
  enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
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

}  // namespace

absl::Status ParseRequest(std::string_view bytes, google::protobuf::Message& request) {
  const int size = static_cast<int>(bytes.size());
  const Descriptor& type = *request.GetDescriptor();
  CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()), size);
  int64_t allowance = kMaxFields;
  if ((size <= kMaxFields || SpendFields(input, type, allowance)) &&
      request.ParseFromArray(bytes.data(), size)) {
    return absl::OkStatus();
  }
  if (allowance < 0) {
    return Invalid(
        "the request has over %d fields; only indices and a parameter's values may be so many",
        kMaxFields);
  }
  return Invalid("the request is not a %s; check its encoding, and that its text is UTF-8",
                 type.full_name());
}

}  // namespace tensorwell::server

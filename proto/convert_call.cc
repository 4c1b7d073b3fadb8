#include "tensorwell/proto/convert_call.h"

#include <google/protobuf/struct.pb.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/ascii.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/spec/arguments.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;
using NumberMessage = google::protobuf::Value;

static_assert(std::endian::native == std::endian::little, "raw_values is copied as it is");

const FieldDescriptor* FindField(const Message& message, std::string_view name,
                                 std::string_view suffix = "") {
  std::string field(name);
  std::ranges::replace(field, '-', '_');
  return message.GetDescriptor()->FindFieldByName(field.append(suffix));
}

template <class Integer>
absl::StatusOr<Integer> ToInteger(std::string_view name, const Number& number) {
  constexpr Integer kLeast = std::numeric_limits<Integer>::min();
  constexpr Integer kGreatest = std::numeric_limits<Integer>::max();
  const std::optional<absl::int128> integer = number.ToInteger();
  if (!integer || *integer < kLeast || *integer > kGreatest) {
    return Invalid("%s has the value %s; give a whole number from %d to %d", name,
                   number.ToString(), kLeast, kGreatest);
  }
  return static_cast<Integer>(*integer);
}

// From 2^53 a double may not be the number itself, and JSON has no infinity.
void WriteExact(const Number& number, NumberMessage& message) {
  if (std::fabs(number.ToDouble()) < 0x1p53) {
    message.set_number_value(number.ToDouble());
  } else {
    message.set_string_value(number.ToString());
  }
}

absl::StatusOr<Number> ReadExact(std::string_view name, const NumberMessage& message) {
  switch (message.kind_case()) {
    case NumberMessage::kNumberValue:
      return Number(message.number_value());
    case NumberMessage::kStringValue:
      return ParseNumber(name, message.string_value());
    case NumberMessage::kBoolValue:
      return Number(message.bool_value());
    default:
      return Invalid("%s is null, a list or an object; give a number or a decimal string", name);
  }
}

absl::Status WriteNumber(std::string_view name, const Number& number, const FieldDescriptor* field,
                         Message& message) {
  const Reflection& reflection = *message.GetReflection();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_DOUBLE:
      reflection.SetDouble(&message, field, number.ToDouble());
      break;
    case FieldDescriptor::CPPTYPE_BOOL:
      reflection.SetBool(&message, field, number.ToDouble() != 0);
      break;
    case FieldDescriptor::CPPTYPE_UINT32: {
      TW_ASSIGN_OR_RETURN(const uint32_t value, ToInteger<uint32_t>(name, number));
      reflection.SetUInt32(&message, field, value);
      break;
    }
    case FieldDescriptor::CPPTYPE_UINT64: {
      TW_ASSIGN_OR_RETURN(const uint64_t value, ToInteger<uint64_t>(name, number));
      reflection.SetUInt64(&message, field, value);
      break;
    }
    case FieldDescriptor::CPPTYPE_INT64: {
      TW_ASSIGN_OR_RETURN(const int64_t value, ToInteger<int64_t>(name, number));
      reflection.SetInt64(&message, field, value);
      break;
    }
    default:
      WriteExact(number, *static_cast<NumberMessage*>(reflection.MutableMessage(&message, field)));
  }
  return absl::OkStatus();
}

absl::Status WriteTensor(std::string_view name, const ParameterTensor& tensor,
                         std::optional<size_t> elide_above, Message& message) {
  const Reflection& reflection = *message.GetReflection();
  const FieldDescriptor* list = FindField(message, name);
  const FieldDescriptor* whole = FindField(message, name, "_tensor");
  const std::span<const double> values = tensor.values();
  const bool elide = whole != nullptr && elide_above && values.size() > *elide_above;
  const bool fits_list = list->is_repeated() && tensor.shape().size() == 1;

  if (whole != nullptr && (elide || !fits_list || values.empty())) {
    auto& out = *static_cast<v1::ParameterTensor*>(reflection.MutableMessage(&message, whole));
    out.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
    if (elide) {
      out.set_sha256(tensor.sha256());
    } else {
      out.mutable_values()->Add(values.begin(), values.end());
    }
    return absl::OkStatus();
  }
  if (!fits_list) {
    return Invalid("%s has shape %s; give a flat list", name, FormatShape(tensor.shape()));
  }
  for (const double value : values) {
    if (list->cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) {
      reflection.AddDouble(&message, list, value);
    } else if (list->cpp_type() == FieldDescriptor::CPPTYPE_UINT64) {
      TW_ASSIGN_OR_RETURN(const uint64_t whole_value, ToInteger<uint64_t>(name, value));
      reflection.AddUInt64(&message, list, whole_value);
    } else {
      TW_ASSIGN_OR_RETURN(const uint32_t whole_value, ToInteger<uint32_t>(name, value));
      reflection.AddUInt32(&message, list, whole_value);
    }
  }
  return absl::OkStatus();
}

absl::Status WriteArgument(const Argument& argument, std::optional<size_t> elide_above,
                           Message& message) {
  const FieldDescriptor* field = FindField(message, argument.name);
  if (field == nullptr) return Invalid("%s has no field on the wire", argument.name);
  if (const auto* number = std::get_if<Number>(&argument.value)) {
    return WriteNumber(argument.name, *number, field, message);
  }
  if (const auto* tensor = std::get_if<ParameterTensor>(&argument.value)) {
    return WriteTensor(argument.name, *tensor, elide_above, message);
  }
  const auto& word = std::get<std::string>(argument.value);
  if (!IsUtf8(word)) return Invalid("%s is %s; give UTF-8 text", argument.name, Quote(word));
  message.GetReflection()->SetString(&message, field, word);
  return absl::OkStatus();
}

bool IsSet(const Message& message, const FieldDescriptor* field) {
  if (field == nullptr) return false;
  const Reflection& reflection = *message.GetReflection();
  return field->is_repeated() ? reflection.FieldSize(message, field) > 0
                              : reflection.HasField(message, field);
}

absl::StatusOr<Value> ReadField(std::string_view name, const Message& message,
                                const FieldDescriptor* field) {
  const Reflection& reflection = *message.GetReflection();
  if (field->is_repeated()) {
    std::vector<double> values(reflection.FieldSize(message, field));
    for (int i = 0; i < std::ssize(values); ++i) {
      if (field->cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) {
        values[i] = reflection.GetRepeatedDouble(message, field, i);
      } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_UINT64) {
        values[i] = static_cast<double>(reflection.GetRepeatedUInt64(message, field, i));
      } else {
        values[i] = reflection.GetRepeatedUInt32(message, field, i);
      }
    }
    return Value(ParameterTensor(std::move(values)));
  }
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return Value(Number(reflection.GetDouble(message, field)));
    case FieldDescriptor::CPPTYPE_BOOL:
      return Value(Number(reflection.GetBool(message, field)));
    case FieldDescriptor::CPPTYPE_UINT32:
      return Value(Number(reflection.GetUInt32(message, field)));
    case FieldDescriptor::CPPTYPE_UINT64:
      return Value(Number(reflection.GetUInt64(message, field)));
    case FieldDescriptor::CPPTYPE_INT64:
      return Value(Number(reflection.GetInt64(message, field)));
    case FieldDescriptor::CPPTYPE_STRING:
      return Value(reflection.GetString(message, field));
    default:
      break;
  }
  const Message& inner = reflection.GetMessage(message, field);
  if (inner.GetDescriptor() == NumberMessage::descriptor()) {
    TW_ASSIGN_OR_RETURN(const Number number,
                        ReadExact(name, static_cast<const NumberMessage&>(inner)));
    return Value(number);
  }
  absl::StatusOr<ParameterTensor> tensor =
      ReadTensor(static_cast<const v1::ParameterTensor&>(inner));
  if (!tensor.ok()) return Annotate(tensor.status(), std::string(field->name()));
  return Value(*std::move(tensor));
}

absl::StatusOr<Call> ReadArguments(const Signature& signature, const Message& message) {
  Call call{std::string(signature.name)};
  for (const Parameter& parameter : signature.parameters) {
    const FieldDescriptor* field = FindField(message, parameter.name);
    if (const FieldDescriptor* whole = FindField(message, parameter.name, "_tensor");
        IsSet(message, whole)) {
      if (IsSet(message, field)) {
        return Invalid("%1$s and %1$s_tensor are both set; give one", parameter.name);
      }
      field = whole;
    }
    if (!IsSet(message, field)) continue;
    TW_ASSIGN_OR_RETURN(Value value, ReadField(parameter.name, message, field));
    call.arguments.push_back({std::string(parameter.name), std::move(value)});
  }
  return call;
}

}  // namespace

absl::Status WriteCall(Call call, std::span<const Signature> signatures, std::string_view what,
                       std::optional<size_t> elide_above, Message& choice) {
  TW_RETURN_IF_ERROR(CheckCall(signatures, what, call).status());
  const FieldDescriptor* field = FindField(choice, call.name);
  if (field == nullptr) return Invalid("%s %s has no field on the wire", what, call.name);
  Message& message = *choice.GetReflection()->MutableMessage(&choice, field);
  for (const Argument& argument : call.arguments) {
    TW_RETURN_IF_ERROR(Annotate(WriteArgument(argument, elide_above, message), call.name));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Call>> ReadCall(const Message& choice,
                                             std::span<const Signature> signatures) {
  const Reflection& reflection = *choice.GetReflection();
  const FieldDescriptor* field =
      reflection.GetOneofFieldDescriptor(choice, choice.GetDescriptor()->oneof_decl(0));
  if (field == nullptr) return std::optional<Call>();
  TW_ASSIGN_OR_RETURN(const Signature* signature,
                      FindSignature(signatures, "field", std::string(field->name())));
  absl::StatusOr<Call> call = ReadArguments(*signature, reflection.GetMessage(choice, field));
  if (!call.ok()) return Annotate(call.status(), signature->name);
  return std::optional(*std::move(call));
}

absl::Status WriteDistribution(Distribution distribution, std::optional<size_t> elide_above,
                               v1::Distribution& message) {
  TW_RETURN_IF_ERROR(CheckDistribution(distribution));
  for (const Step& step : distribution.steps) {
    TW_RETURN_IF_ERROR(
        WriteCall(step, StepSignatures(), "step", std::nullopt, *message.add_steps()));
  }
  if (distribution.name.empty()) return absl::OkStatus();
  return WriteCall(std::move(distribution), DistributionSignatures(), "distribution", elide_above,
                   message);
}

absl::StatusOr<std::optional<Distribution>> ReadDistribution(const v1::Distribution& message) {
  TW_ASSIGN_OR_RETURN(std::optional<Distribution> distribution,
                      ReadCall(message, DistributionSignatures()));
  TW_RETURN_IF_ERROR(CheckStepCount(message.steps().size()));
  for (const v1::Step& given : message.steps()) {
    TW_ASSIGN_OR_RETURN(std::optional<Step> step, ReadCall(given, StepSignatures()));
    if (!step) return Invalid("steps has one with no field set; set one, such as tril");
    if (!distribution) distribution.emplace();
    distribution->steps.push_back(*std::move(step));
  }
  return distribution;
}

absl::StatusOr<ParameterTensor> ReadTensor(const v1::ParameterTensor& message) {
  Shape shape(message.shape().begin(), message.shape().end());
  TW_RETURN_IF_ERROR(CountElements(shape).status());
  const std::string& raw = message.raw_values();
  const std::string sha256 = absl::AsciiStrToLower(message.sha256());
  if (!sha256.empty() &&
      (sha256.size() != 64 || !std::ranges::all_of(sha256, absl::ascii_isxdigit))) {
    return Invalid("sha256 is %s; give 64 hex digits", Quote(sha256));
  }
  if (raw.empty() && message.values().empty() && !sha256.empty()) {
    return ParameterTensor::Elided(std::move(shape), sha256);
  }
  if (!raw.empty() && !message.values().empty()) {
    return Invalid("values and raw_values are both set; give one");
  }
  if (raw.size() % sizeof(double) != 0) {
    return Invalid("raw_values has %d bytes; give 8 for each value", raw.size());
  }

  std::vector<double> values(message.values().begin(), message.values().end());
  if (!raw.empty()) {
    values.resize(raw.size() / sizeof(double));
    std::memcpy(values.data(), raw.data(), raw.size());
  }
  if (shape.empty() && values.size() != 1) shape = {std::ssize(values)};
  ParameterTensor tensor(std::move(shape), std::move(values));
  if (!sha256.empty() && sha256 != tensor.sha256()) {
    return Invalid("sha256 is %s, but the values hash to %s; correct it or leave it out", sha256,
                   tensor.sha256());
  }
  return tensor;
}

}  // namespace tensorwell::internal

#include "tensorwell/proto/typed_calls.h"

#include <google/protobuf/struct.pb.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "tensorwell/core/spec/arguments.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/calls.h"

namespace tensorwell::internal {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;
using NumberMessage = google::protobuf::Value;

const FieldDescriptor* FindField(const Message& message, std::string_view name,
                                 std::string_view suffix = "") {
  std::string field(name);
  std::ranges::replace(field, '-', '_');
  return message.GetDescriptor()->FindFieldByName(field.append(suffix));
}

// Sets a field, or adds to a repeated one. Like the writers below it, it returns false if the field
// cannot hold the value.
template <class T>
bool WriteScalar(const Number& number, const FieldDescriptor* field, Message& message,
                 void (Reflection::*set)(Message*, const FieldDescriptor*, T) const,
                 void (Reflection::*add)(Message*, const FieldDescriptor*, T) const) {
  T value{};
  if constexpr (std::numeric_limits<T>::is_integer) {
    const std::optional<absl::int128> integer = number.ToInteger();
    if (!integer || *integer < +std::numeric_limits<T>::min() ||
        *integer > +std::numeric_limits<T>::max()) {
      return false;
    }
    value = static_cast<T>(*integer);
  } else {
    value = number.ToDouble();
  }
  (message.GetReflection()->*(field->is_repeated() ? add : set))(&message, field, value);
  return true;
}

bool WriteNumber(const Number& number, const FieldDescriptor* field, Message& message) {
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return WriteScalar(number, field, message, &Reflection::SetDouble, &Reflection::AddDouble);
    case FieldDescriptor::CPPTYPE_BOOL:
      return WriteScalar(number, field, message, &Reflection::SetBool, &Reflection::AddBool);
    case FieldDescriptor::CPPTYPE_UINT32:
      return WriteScalar(number, field, message, &Reflection::SetUInt32, &Reflection::AddUInt32);
    case FieldDescriptor::CPPTYPE_UINT64:
      return WriteScalar(number, field, message, &Reflection::SetUInt64, &Reflection::AddUInt64);
    case FieldDescriptor::CPPTYPE_INT64:
      return WriteScalar(number, field, message, &Reflection::SetInt64, &Reflection::AddInt64);
    default:
      break;
  }
  if (field->message_type() != NumberMessage::descriptor()) return false;
  auto& exact =
      *static_cast<NumberMessage*>(message.GetReflection()->MutableMessage(&message, field));
  // From 2^53 a double may not be the number itself, and JSON has no infinity.
  if (std::fabs(number.ToDouble()) < 0x1p53) {
    exact.set_number_value(number.ToDouble());
  } else {
    exact.set_string_value(number.ToString());
  }
  return true;
}

bool WriteArgument(const Argument& argument, std::optional<size_t> elide_above, Message& message) {
  const Reflection& reflection = *message.GetReflection();
  const FieldDescriptor* field = FindField(message, argument.name);
  if (field == nullptr || std::holds_alternative<Operand>(argument.value)) return false;
  if (const auto* number = std::get_if<Number>(&argument.value)) {
    return WriteNumber(*number, field, message);
  }
  if (const auto* text = std::get_if<std::string>(&argument.value)) {
    if (field->cpp_type() != FieldDescriptor::CPPTYPE_STRING) return false;
    reflection.SetString(&message, field, *text);
    return true;
  }
  const auto& tensor = std::get<ParameterTensor>(argument.value);
  const size_t size = tensor.values().size();
  const bool fits_list = field->is_repeated() && tensor.shape().size() == 1;
  if (const FieldDescriptor* whole = FindField(message, argument.name, "_tensor");
      whole != nullptr && (!fits_list || size == 0 || size > elide_above.value_or(SIZE_MAX))) {
    WriteTensor(tensor, elide_above,
                *static_cast<v1::ParameterTensor*>(reflection.MutableMessage(&message, whole)));
    return true;
  }
  return fits_list && std::ranges::all_of(tensor.values(), [&](double value) {
           return WriteNumber(value, field, message);
         });
}

bool WriteTypedCall(const Call& call, std::optional<size_t> elide_above, Message& choice) {
  const FieldDescriptor* field = FindField(choice, call.name);
  if (field == nullptr || field->containing_oneof() == nullptr) return false;
  Message& message = *choice.GetReflection()->MutableMessage(&choice, field);
  return std::ranges::all_of(call.arguments, [&](const Argument& argument) {
    return WriteArgument(argument, elide_above, message);
  });
}

bool WriteDistribution(const Distribution& distribution, std::optional<size_t> elide_above,
                       v1::Distribution& message) {
  return (distribution.name.empty() || WriteTypedCall(distribution, elide_above, message)) &&
         std::ranges::all_of(distribution.steps, [&](const Step& step) {
           return WriteTypedCall(step, std::nullopt, *message.add_steps());
         });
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

// Empty if `choice` has no field set.
absl::StatusOr<std::optional<Call>> ReadTypedCall(const Message& choice,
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

}  // namespace

bool WriteTypedCalls(const Spec& spec, std::optional<size_t> elide_above, v1::Spec& message) {
  if ((!spec.distribution ||
       WriteDistribution(*spec.distribution, elide_above, *message.mutable_distribution())) &&
      (!spec.profile || WriteTypedCall(*spec.profile, elide_above, *message.mutable_profile()))) {
    return true;
  }
  message.clear_distribution();
  message.clear_profile();
  return false;
}

absl::Status ReadTypedCalls(const v1::Spec& message, Spec& spec) {
  TW_ASSIGN_OR_RETURN(spec.distribution,
                      ReadTypedCall(message.distribution(), DistributionSignatures()));
  TW_RETURN_IF_ERROR(CheckStepCount(message.distribution().steps().size()));
  for (const v1::Step& given : message.distribution().steps()) {
    TW_ASSIGN_OR_RETURN(std::optional<Step> step, ReadTypedCall(given, StepSignatures()));
    if (!step) return Invalid("steps has one with no field set; set one, such as tril");
    if (!spec.distribution) spec.distribution.emplace();
    spec.distribution->steps.push_back(*std::move(step));
  }
  TW_ASSIGN_OR_RETURN(spec.profile, ReadTypedCall(message.profile(), ProfileSignatures()));
  return absl::OkStatus();
}

}  // namespace tensorwell::internal

#include "tensorwell/proto/calls.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/ascii.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/recipes/scope.h"
#include "tensorwell/core/spec/arguments.h"
#include "tensorwell/core/spec/operand.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

static_assert(std::endian::native == std::endian::little, "raw_values is copied as it is");

void WriteCall(const Call& call, std::optional<size_t> elide_above, v1::Call& message) {
  message.set_name(call.name);
  for (const auto& [name, value] : call.arguments) {
    v1::Argument& argument = *message.add_arguments();
    argument.set_name(name);
    if (const auto* text = std::get_if<std::string>(&value)) {
      argument.set_text(*text);
    } else if (const auto* tensor = std::get_if<ParameterTensor>(&value)) {
      WriteTensor(*tensor, elide_above, *argument.mutable_tensor());
    } else if (const auto* operand = std::get_if<Operand>(&value)) {
      argument.set_operand(FormatOperand(*operand, elide_above));
    } else if (const auto& number = std::get<Number>(value); Number(number.ToDouble()) == number) {
      argument.set_number(number.ToDouble());
    } else {
      argument.set_decimal(number.ToString());
    }
  }
}

absl::StatusOr<Value> ReadOperand(std::string_view text, std::vector<std::string>& warnings) {
  Scanner scanner(text);
  if (StartsOperand(scanner)) {
    TW_ASSIGN_OR_RETURN(Operand operand, ParseOperand(scanner, {{}, warnings}));
    if (scanner.AtEnd()) return Value(std::move(operand));
  }
  return Invalid("operand is %s; give a recipe in braces and at most a slice, as in {f32[4]}[:2]",
                 Quote(text));
}

absl::StatusOr<Value> ReadValue(const v1::Argument& argument, std::vector<std::string>& warnings) {
  switch (argument.value_case()) {
    case v1::Argument::kNumber:
      return Value(Number(argument.number()));
    case v1::Argument::kDecimal:
      return ParseNumber("decimal", argument.decimal());
    case v1::Argument::kText:
      return Value(argument.text());
    case v1::Argument::kTensor:
      return ReadTensor(argument.tensor());
    case v1::Argument::kOperand:
      return ReadOperand(argument.operand(), warnings);
    default:
      return Invalid("the argument has no value; set number, decimal, text, tensor or operand");
  }
}

// A name that this release does not know may be one that a newer replica does.
template <class T>
absl::StatusOr<T> UnimplementedIfUnknown(const absl::StatusOr<T>& found) {
  return found.ok() ? found : absl::UnimplementedError(found.status().message());
}

absl::StatusOr<Call> ReadCall(const v1::Call& message, std::span<const Signature> signatures,
                              std::string_view what, std::vector<std::string>& warnings) {
  if (message.name().empty()) return Invalid("a %s's call has no name; give one", what);
  TW_ASSIGN_OR_RETURN(const Signature* signature,
                      UnimplementedIfUnknown(FindSignature(signatures, what, message.name())));
  Call call{std::string(signature->name)};
  for (const v1::Argument& argument : message.arguments()) {
    if (argument.name().empty()) return Invalid("%s: an argument has no name; give one", call.name);
    TW_ASSIGN_OR_RETURN(const Parameter* parameter,
                        UnimplementedIfUnknown(FindParameter(*signature, argument.name(), {})));
    if (parameter->style != Parameter::kRepeated && call.Find(parameter->name) != nullptr) {
      return Invalid("%s: %s is given twice; give it once", call.name, parameter->name);
    }
    absl::StatusOr<Value> value = ReadValue(argument, warnings);
    if (!value.ok()) return Annotate(Annotate(value.status(), parameter->name), call.name);
    call.arguments.push_back({std::string(parameter->name), *std::move(value)});
    TW_RETURN_IF_ERROR(CheckArgumentCount(call));
    TW_RETURN_IF_ERROR(CheckWrittenSize(call));
  }
  return call;
}

}  // namespace

bool HasCalls(const v1::Spec& message) {
  return message.has_distribution_call() || !message.step_calls().empty() ||
         message.has_profile_call();
}

void WriteCalls(const Spec& spec, std::optional<size_t> elide_above, v1::Spec& message) {
  if (spec.profile) WriteCall(*spec.profile, std::nullopt, *message.mutable_profile_call());
  if (!spec.distribution) return;
  if (!spec.distribution->name.empty()) {
    WriteCall(*spec.distribution, elide_above, *message.mutable_distribution_call());
  }
  for (const Step& step : spec.distribution->steps) {
    WriteCall(step, elide_above, *message.add_step_calls());
  }
}

absl::Status ReadCalls(const v1::Spec& message, Spec& spec, std::vector<std::string>& warnings) {
  if (message.has_profile_call()) {
    if (message.has_profile()) return Invalid("profile and profile_call are both set; give one");
    TW_ASSIGN_OR_RETURN(spec.profile,
                        ReadCall(message.profile_call(), ProfileSignatures(), "profile", warnings));
  }
  if (!message.has_distribution_call() && message.step_calls().empty()) return absl::OkStatus();
  if (message.has_distribution()) {
    return Invalid("distribution is set beside distribution_call or step_calls; give one form");
  }
  Distribution& distribution = spec.distribution.emplace();
  if (message.has_distribution_call()) {
    TW_ASSIGN_OR_RETURN(distribution, ReadCall(message.distribution_call(),
                                               DistributionSignatures(), "distribution", warnings));
  }
  TW_RETURN_IF_ERROR(CheckStepCount(message.step_calls().size()));
  for (const v1::Call& step : message.step_calls()) {
    TW_ASSIGN_OR_RETURN(distribution.steps.emplace_back(),
                        ReadCall(step, StepSignatures(), "step", warnings));
    TW_RETURN_IF_ERROR(CheckWrittenSize(distribution));
  }
  return absl::OkStatus();
}

void WriteTensor(const ParameterTensor& tensor, std::optional<size_t> elide_above,
                 v1::ParameterTensor& message) {
  message.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
  if (tensor.values().size() > elide_above.value_or(SIZE_MAX)) {
    message.set_sha256(tensor.sha256());
  } else {
    message.mutable_values()->Add(tensor.values().begin(), tensor.values().end());
  }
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

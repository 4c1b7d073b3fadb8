#include "tensorwell/core/spec/arguments.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <string>
#include <variant>
#include <vector>

#include "tensorwell/core/base/float_environment.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

absl::Status CheckTensor(const ParameterTensor& tensor) {
  if (tensor.elided()) {
    return Invalid("is only the SHA-256 of a tensor; give its values, as a list or @file.npy");
  }
  const absl::StatusOr<uint64_t> count = CountElements(tensor.shape());
  if (!count.ok()) return Invalid("is not a tensor: %s", count.status().message());
  if (*count != tensor.values().size()) {
    return Invalid("has shape %s but %d values; give %d", FormatShape(tensor.shape()),
                   tensor.values().size(), *count);
  }
  return absl::OkStatus();
}

// Text has one NaN, so a spec has too.
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

bool IsOtherNan(double value) {
  return std::isnan(value) && std::bit_cast<uint64_t>(value) != std::bit_cast<uint64_t>(kNan);
}

ParameterTensor WithPlainNans(const ParameterTensor& tensor) {
  if (std::ranges::none_of(tensor.values(), IsOtherNan)) return tensor;
  std::vector<double> values(tensor.values().begin(), tensor.values().end());
  std::ranges::replace_if(values, IsOtherNan, kNan);
  return {tensor.shape(), std::move(values)};
}

// Leaves `value` holding the type that `kind` asks for. An error's message follows the name.
absl::Status Conform(Parameter::Kind kind, Value& value) {
  const bool is_text = kind == Parameter::kWord || kind == Parameter::kName;
  const bool takes_operand = kind == Parameter::kTensor || kind == Parameter::kRealOrTensor ||
                             kind == Parameter::kExactOrTensor || kind == Parameter::kNameOrTensor;
  if (std::holds_alternative<Operand>(value)) {
    if (takes_operand) return absl::OkStatus();
    return Invalid("is an operand, but must be %s", is_text                    ? "a word"
                                                    : kind == Parameter::kList ? "a list"
                                                                               : "one number");
  }
  if (const auto* word = std::get_if<std::string>(&value)) {
    if (!is_text && kind != Parameter::kNameOrTensor)
      return Invalid("is %s, but must be a number", Quote(*word));
    if (word->size() <= kMaxNameBytes && IsUtf8(*word)) return absl::OkStatus();
    return Invalid("is %s; use UTF-8 text of at most %d bytes", Quote(*word), kMaxNameBytes);
  }
  if (is_text) return Invalid("is a number, but must be a word");

  if (const auto* tensor = std::get_if<ParameterTensor>(&value)) {
    TW_RETURN_IF_ERROR(CheckTensor(*tensor));
    if (!tensor->shape().empty()) {
      if (takes_operand || kind == Parameter::kList) {
        value = WithPlainNans(*tensor);
        return absl::OkStatus();
      }
      return Invalid("is a tensor of shape %s, but must be one number",
                     FormatShape(tensor->shape()));
    }
    value = Number(tensor->values()[0]);
  }

  if (kind == Parameter::kNameOrTensor)
    return Invalid("is a number, but must be a word or a tensor");
  if (IsOtherNan(std::get<Number>(value).ToDouble())) value = Number(kNan);
  const Number number = std::get<Number>(value);
  if (kind == Parameter::kTensor || kind == Parameter::kList) {
    value = ParameterTensor(std::vector{number.ToDouble()});
  } else if (kind == Parameter::kFlag) {
    if (number != Number(0) && number != Number(1)) {
      return Invalid("is %s, but must be true or false", number.ToString());
    }
  } else if (kind != Parameter::kExact && kind != Parameter::kExactOrTensor) {
    value = Number(number.ToDouble());
  }
  return absl::OkStatus();
}

// Taking it would round, so that the printed recipe was not what the user typed.
absl::Status RefuseReciprocal(const Signature& signature, const Parameter& parameter,
                              std::optional<Number> value) {
  const DefaultFloatEnvironment environment;
  const double converted = value ? 1 / value->ToDouble() : 0;
  return Invalid("%s has no parameter %s, but has %s, which is 1/%s; give %s", signature.name,
                 parameter.reciprocal, parameter.name, parameter.reciprocal,
                 converted > 0 && std::isfinite(converted)
                     ? FormatText("%s=%s", parameter.name, Number(converted).ToString())
                     : "that");
}

}  // namespace

absl::StatusOr<const Signature*> FindSignature(std::span<const Signature> signatures,
                                               std::string_view what, std::string_view name) {
  for (const Signature& signature : signatures) {
    if (SameName(signature.name, name)) return &signature;
  }
  return Invalid("%s %s is unknown; use one of %s", what, Quote(name),
                 JoinNames(signatures, &Signature::name));
}

absl::StatusOr<const Parameter*> FindParameter(const Signature& signature, std::string_view name,
                                               std::optional<Number> value) {
  const auto is_name = [&](std::string_view other) {
    return !other.empty() && SameName(other, name);
  };
  for (const Parameter& parameter : signature.parameters) {
    if (is_name(parameter.name)) return &parameter;
  }
  for (const Parameter& parameter : signature.parameters) {
    if (std::ranges::any_of(parameter.synonyms, is_name)) return &parameter;
    if (is_name(parameter.reciprocal)) return RefuseReciprocal(signature, parameter, value);
  }
  return Invalid("%s has no parameter %s; it is %s", signature.name, Quote(name),
                 FormatSignature(signature));
}

absl::StatusOr<const Signature*> CheckCall(std::span<const Signature> signatures,
                                           std::string_view what, Call& call) {
  TW_ASSIGN_OR_RETURN(const Signature* signature, FindSignature(signatures, what, call.name));
  if (!call.steps.empty() && what != "distribution") {
    return Invalid("%s %s has steps; give them to the distribution", what, signature->name);
  }
  if (call.name != signature->name) call.name = signature->name;
  TW_RETURN_IF_ERROR(CheckArgumentCount(call));
  for (Argument& argument : call.arguments) {
    const auto* number = std::get_if<Number>(&argument.value);
    TW_ASSIGN_OR_RETURN(const Parameter* parameter,
                        FindParameter(*signature, argument.name,
                                      number != nullptr ? std::optional(*number) : std::nullopt));
    if (argument.name != parameter->name) argument.name = parameter->name;
    if (parameter->style != Parameter::kRepeated && call.Find(argument.name) != &argument.value) {
      return Invalid("%s: %s is given twice; give it once", call.name, argument.name);
    }
    if (const absl::Status status = Conform(parameter->kind, argument.value); !status.ok()) {
      return Invalid("%s: %s %s", call.name, argument.name, status.message());
    }
  }
  return signature;
}

absl::Status CheckArgumentCount(const Call& call) {
  if (call.arguments.size() <= kMaxOperands + 1) return absl::OkStatus();
  return Invalid("%s has more than %d tensors; use fewer", call.name, kMaxOperands);
}

absl::Status CheckStepCount(size_t count) {
  if (count <= kMaxSteps) return absl::OkStatus();
  return Invalid("the distribution has more than %d steps; use fewer", kMaxSteps);
}

void SortArguments(std::span<const Parameter> parameters, Call& call) {
  auto next = call.arguments.begin();
  for (const Parameter& parameter : parameters) {
    for (auto argument = next; argument != call.arguments.end(); ++argument) {
      if (argument->name == parameter.name) std::rotate(next++, argument, argument + 1);
    }
  }
}

bool Arguments::HasTensor() const {
  return std::ranges::any_of(call_.arguments, [](const Argument& argument) {
    return std::holds_alternative<ParameterTensor>(argument.value) ||
           std::holds_alternative<Operand>(argument.value);
  });
}

void Arguments::Remove(std::string_view name) {
  std::erase_if(call_.arguments, [&](const Argument& argument) { return argument.name == name; });
}

absl::StatusOr<const Value*> Arguments::Get(std::string_view name, std::optional<Number> fallback) {
  if (const Value* value = call_.Find(name)) return value;
  if (!fallback) return Invalid("%s: %s is missing, and has no default; give it", call_.name, name);
  call_.Set(name, *fallback);
  return &call_.arguments.back().value;
}

absl::StatusOr<Number> Arguments::Exact(std::string_view name, std::optional<Number> fallback) {
  TW_ASSIGN_OR_RETURN(const Value* value, Get(name, fallback));
  if (const auto* number = std::get_if<Number>(value)) return *number;
  return Invalid("%s: %s is a tensor, but here it must be one number", call_.name, name);
}

absl::StatusOr<double> Arguments::Real(std::string_view name, std::optional<Number> fallback) {
  TW_ASSIGN_OR_RETURN(const Number number, Exact(name, fallback));
  if (const Number real(number.ToDouble()); real != number) call_.Set(name, real);
  return number.ToDouble();
}

absl::StatusOr<absl::int128> Arguments::Integer(std::string_view name, absl::int128 least,
                                                absl::int128 greatest,
                                                std::optional<Number> fallback) {
  TW_ASSIGN_OR_RETURN(const Number number, Exact(name, fallback));
  const std::optional<absl::int128> integer = number.ToInteger();
  if (!integer || *integer < least || *integer > greatest) {
    return Refuse(name, number,
                  FormatText("here it must be a whole number from %d to %d", least, greatest));
  }
  if (*integer == 0) call_.Set(name, Number(0));  // It may have been -0.
  return *integer;
}

std::string Arguments::Word(std::string_view name, std::string_view fallback) {
  if (!Has(name)) call_.Set(name, std::string(fallback));
  return std::get<std::string>(*call_.Find(name));
}

absl::Status Arguments::Refuse(std::string_view name, const Number& value,
                               std::string_view requirement) const {
  return Invalid("%s: %s is %s, but %s", call_.name, name, value.ToString(), requirement);
}

}  // namespace tensorwell::internal

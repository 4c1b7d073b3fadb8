#include <optional>

#include "absl/strings/ascii.h"
#include "tensorwell/core/base/cancellation_poll.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/call.h"
#include "tensorwell/core/recipes/scope.h"
#include "tensorwell/core/spec/arguments.h"
#include "tensorwell/core/spec/lists.h"
#include "tensorwell/core/spec/operand.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

using internal::DimLookup;
using internal::Parsing;
using internal::SameName;
using internal::Scanner;

absl::StatusOr<Number> ParseNumberOrFlag(std::string_view field, std::string_view text,
                                         const DimLookup& dims) {
  if (SameName(text, "true") || SameName(text, "false")) return Number(SameName(text, "true"));
  return internal::Evaluate(field, text, dims);
}

absl::StatusOr<Value> ParseNumbers(std::string_view field, Scanner& scanner,
                                   const DimLookup& dims) {
  std::vector<double> values;
  const internal::CancellationPoll poll;
  const auto add = [&](std::string_view text) -> absl::Status {
    TW_RETURN_IF_ERROR(poll.Step());
    const absl::StatusOr<Number> number = ParseNumberOrFlag("", text, dims);
    if (!number.ok())
      return Invalid("value %d of %s%s", values.size(), field, number.status().message());
    values.push_back(number->ToDouble());
    return absl::OkStatus();
  };
  TW_ASSIGN_OR_RETURN(Shape shape, internal::ParseLists(field, scanner, add));
  return ParameterTensor(std::move(shape), std::move(values));
}

absl::StatusOr<Value> LoadFile(std::string_view field, Scanner& scanner,
                               const TensorLoader& loader) {
  TW_ASSIGN_OR_RETURN(const std::string path, scanner.NextIs('"')
                                                  ? scanner.TakeJsonString()
                                                  : std::string(scanner.TakeUntil(",)")));
  if (!loader) {
    return Invalid("%s names the file %s, but no file is read here; give its values as a list",
                   field, Quote(path));
  }
  absl::StatusOr<ParameterTensor> tensor = loader(path);
  if (!tensor.ok()) return Annotate(tensor.status(), field);
  return *std::move(tensor);
}

absl::StatusOr<Value> ParseName(std::string_view field, Scanner& scanner) {
  if (scanner.NextIs('"')) return scanner.TakeJsonString();
  const std::string_view name = scanner.TakeUntil(",)");
  if (name.starts_with('[') || ParseNumber("", name).ok()) {
    return Invalid(
        "%s is %s, but it takes a name, which picks random lengths; give one such as text, or put "
        "it in double quotes",
        field, Quote(name));
  }
  if (!name.empty() && internal::FormatName(name) == name) return std::string(name);
  return Invalid(
      "%s is %s; put a name that has more than letters, digits and _.-/: in double quotes", field,
      Quote(name));
}

absl::StatusOr<Value> ParseValue(const Parameter& parameter, Scanner& scanner,
                                 const Parsing& parsing) {
  if (parameter.kind == Parameter::kName) return ParseName(parameter.name, scanner);
  if (internal::StartsOperand(scanner)) return internal::ParseOperand(scanner, parsing);
  if (scanner.Take('[')) return ParseNumbers(parameter.name, scanner, parsing.scope.dims);
  if (parameter.kind == Parameter::kList && scanner.NextIs('(')) {
    const std::string list = std::string(internal::Unbracket(scanner.TakeGroup())) + ']';
    Scanner items(list);
    TW_ASSIGN_OR_RETURN(Value value, ParseNumbers(parameter.name, items, parsing.scope.dims));
    if (items.AtEnd()) return value;
    return Invalid("%s needs , or ) at %s", parameter.name, items.Here());
  }
  if (scanner.Take('@')) return LoadFile(parameter.name, scanner, parsing.scope.loader);

  Scanner ahead = scanner;
  std::string_view text =
      parameter.kind == Parameter::kWord ? ahead.TakeUntil(",()[") : ahead.TakeExpression(",)[");
  constexpr std::string_view kElided = "sha256:";
  const bool elided = text.starts_with(kElided) && ahead.NextIs('[');
  if (parameter.kind == Parameter::kNameOrTensor && (!elided || scanner.NextIs('"')))
    return ParseName(parameter.name, scanner);
  scanner = ahead;
  if (elided) {
    TW_ASSIGN_OR_RETURN(Shape shape, ParseShape(scanner.TakeGroup()));
    return ParameterTensor::Elided(std::move(shape), std::string(text.substr(kElided.size())));
  }
  if (parameter.kind == Parameter::kWord) {
    if (text.size() >= 2 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0]) {
      text = text.substr(1, text.size() - 2);
    }
    return absl::AsciiStrToLower(std::string(text));
  }
  return ParseNumberOrFlag(parameter.name, text, parsing.scope.dims);
}

// Takes `name=` if that is next.
std::optional<std::string_view> TakeKeyword(Scanner& scanner) {
  if (scanner.NextIs('@') || scanner.NextIs('"') || internal::StartsOperand(scanner))
    return std::nullopt;
  Scanner ahead = scanner;
  const std::string_view name = ahead.TakeUntil("=,[()");
  if (!ahead.Take('=')) return std::nullopt;
  scanner = ahead;
  return name;
}

std::optional<Number> PeekNumber(Scanner scanner) {
  const absl::StatusOr<Number> number = ParseNumber("", scanner.TakeUntil(",)["));
  return number.ok() ? std::optional(*number) : std::nullopt;
}

// The opening parenthesis has been taken.
absl::Status ParseArguments(const Signature& signature, Scanner& scanner, const Parsing& parsing,
                            Call& call) {
  bool named = false;
  size_t position = call.arguments.size();
  while (!scanner.Take(')')) {
    const Parameter* parameter = nullptr;
    if (const std::optional<std::string_view> keyword = TakeKeyword(scanner)) {
      TW_ASSIGN_OR_RETURN(parameter,
                          internal::FindParameter(signature, *keyword, PeekNumber(scanner)));
      named = true;
    } else if (scanner.AtEnd()) {
      return Invalid("%s( is not closed; add )", call.name);
    } else if (named) {
      return Invalid("%s: the value at %s follows a named one; name it too", call.name,
                     scanner.Here());
    } else if (position == signature.parameters.size()) {
      return Invalid("%s: the value at %s is one too many; it is %s", call.name, scanner.Here(),
                     FormatSignature(signature));
    } else {
      parameter = &signature.parameters[position];
      if (parameter->style != Parameter::kRepeated) ++position;
    }
    const bool repeats = parameter->style == Parameter::kRepeated;
    if (!repeats && call.Find(parameter->name) != nullptr) {
      return Invalid("%s: %s is given twice; give it once", call.name, parameter->name);
    }
    absl::StatusOr<Value> value = ParseValue(*parameter, scanner, parsing);
    if (!value.ok()) return Annotate(value.status(), call.name);
    if (const auto* number = std::get_if<Number>(&*value); number != nullptr && repeats)
      value = ParameterTensor(std::vector{number->ToDouble()});
    call.arguments.push_back({std::string(parameter->name), *std::move(value)});
    TW_RETURN_IF_ERROR(internal::CheckArgumentCount(call));
    TW_RETURN_IF_ERROR(internal::CheckWrittenSize(call));
    // A word may bring its options along: quantize(int4(group=64)) is quantize(int4,group=64).
    if (parameter->kind == Parameter::kWord && scanner.Take('(')) {
      TW_RETURN_IF_ERROR(ParseArguments(signature, scanner, parsing, call));
      named = true;
    }
    if (!scanner.Take(',') && !scanner.NextIs(')')) {
      return Invalid("%s needs , or ) at %s", call.name, scanner.Here());
    }
  }
  return absl::OkStatus();
}

// Reads up to the end, or to the | before a step.
absl::StatusOr<Call> ParseCall(std::span<const Signature> signatures, std::string_view what,
                               Scanner& scanner, const Parsing& parsing) {
  if (what == "distribution" && internal::StartsOperand(scanner)) {
    TW_ASSIGN_OR_RETURN(Operand operand, internal::ParseOperand(scanner, parsing));
    if (scanner.AtEnd() || scanner.NextIs('|')) return Call{"cast", {{"x", std::move(operand)}}};
    return Invalid("the operand is followed by %s; put | before a step", scanner.Here());
  }
  const std::string_view name = scanner.TakeUntil("([|");
  const absl::StatusOr<const Signature*> found = internal::FindSignature(signatures, what, name);
  if (!found.ok() && what == "distribution" &&
      internal::FindSignature(StepSignatures(), "step", name).ok()) {
    return Invalid("%s is a step; put it after a distribution, as in normal | %s", name, name);
  }
  TW_ASSIGN_OR_RETURN(const Signature* signature, found);
  Call call{std::string(signature->name)};
  if (scanner.Take('(')) TW_RETURN_IF_ERROR(ParseArguments(*signature, scanner, parsing, call));
  if (!scanner.AtEnd() && (what == "profile" || !scanner.NextIs('|'))) {
    return Invalid("%s %s is followed by %s; write it as %s", what, call.name, scanner.Here(),
                   FormatSignature(*signature));
  }
  return call;
}

}  // namespace

absl::StatusOr<Distribution> internal::ParseDistributionIn(std::string_view text,
                                                           const Parsing& parsing) {
  Scanner scanner(text);
  Distribution distribution;
  if (!scanner.NextIs('|')) {
    TW_ASSIGN_OR_RETURN(distribution,
                        ParseCall(DistributionSignatures(), "distribution", scanner, parsing));
  }
  while (scanner.Take('|')) {
    TW_RETURN_IF_ERROR(internal::CheckStepCount(distribution.steps.size() + 1));
    TW_ASSIGN_OR_RETURN(Step step, ParseCall(StepSignatures(), "step", scanner, parsing));
    distribution.steps.push_back(std::move(step));
  }
  TW_RETURN_IF_ERROR(CheckWrittenSize(distribution));
  return distribution;
}

absl::StatusOr<Distribution> ParseDistribution(std::string_view text, const TensorLoader& loader) {
  std::vector<std::string> warnings;
  return internal::ParseDistributionIn(text, {{.loader = loader}, warnings});
}

absl::StatusOr<Profile> ParseProfile(std::string_view text) {
  Scanner scanner(text);
  std::vector<std::string> warnings;
  return ParseCall(ProfileSignatures(), "profile", scanner, {{}, warnings});
}

}  // namespace tensorwell

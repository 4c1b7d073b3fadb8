#include <algorithm>

#include "tensorwell/core/base/text.h"
#include "tensorwell/core/call.h"
#include "tensorwell/core/json_string.h"
#include "tensorwell/core/recipes/scope.h"
#include "tensorwell/core/spec/lists.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

// Whether lists can show the tensor. One that is malformed cannot, nor can most empty ones: [0,3]
// would read back as [0], and [10^18,0] would never end.
bool FitsLists(const ParameterTensor& tensor) {
  const absl::StatusOr<uint64_t> count = CountElements(tensor.shape());
  return !tensor.elided() && count.ok() && *count == tensor.values().size() &&
         (*count > 0 || tensor.shape().size() == 1);
}

std::string FormatValue(const Value& value, Parameter::Kind kind,
                        std::optional<size_t> elide_above) {
  const bool flag = kind == Parameter::kFlag;
  if (const auto* word = std::get_if<std::string>(&value)) {
    if (kind != Parameter::kName && kind != Parameter::kNameOrTensor) return *word;
    return ParseNumber("", *word).ok() ? JsonString(*word) : internal::FormatName(*word);
  }
  if (const auto* number = std::get_if<Number>(&value)) {
    if (flag && *number == Number(0)) return "false";
    return flag && *number == Number(1) ? "true" : number->ToString();
  }
  if (const auto* operand = std::get_if<Operand>(&value))
    return internal::FormatOperand(*operand, elide_above);
  if (kind == Parameter::kList) elide_above.reset();
  const auto& tensor = std::get<ParameterTensor>(value);
  if (!FitsLists(tensor) || tensor.values().size() > elide_above.value_or(SIZE_MAX)) {
    return FormatText("sha256:%s%s", tensor.sha256(), FormatShape(tensor.shape()));
  }
  return internal::FormatLists(tensor.shape(),
                               [&](size_t i) { return Number(tensor.values()[i]).ToString(); });
}

std::string FormatCall(std::span<const Signature> signatures, const Call& call,
                       std::optional<size_t> elide_above) {
  const auto signature = std::ranges::find(signatures, call.name, &Signature::name);
  const std::span<const Parameter> parameters =
      signature != signatures.end() ? signature->parameters : std::span<const Parameter>();
  std::string text = call.name;
  bool positional = true;
  auto next = parameters.begin();
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const Argument& argument = call.arguments[i];
    const auto parameter = std::ranges::find(parameters, argument.name, &Parameter::name);
    const bool known = parameter != parameters.end();
    positional = positional && known && parameter == next && parameter->style != Parameter::kNamed;
    if (positional && parameter->style != Parameter::kRepeated) ++next;
    text += i == 0 ? '(' : ',';
    if (!positional) text += argument.name + '=';
    text += FormatValue(argument.value, known ? parameter->kind : Parameter::kReal, elide_above);
  }
  return call.arguments.empty() ? text : text + ')';
}

}  // namespace

std::string FormatDistribution(const Distribution& distribution,
                               std::optional<size_t> elide_above) {
  const auto* alone = distribution.name == "cast" && distribution.arguments.size() == 1
                          ? std::get_if<Operand>(distribution.Find("x"))
                          : nullptr;
  std::string text = alone != nullptr
                         ? internal::FormatOperand(*alone, elide_above)
                         : FormatCall(DistributionSignatures(), distribution, elide_above);
  for (const Step& step : distribution.steps) {
    text += (text.empty() ? "| " : " | ") + FormatCall(StepSignatures(), step, elide_above);
  }
  return text;
}

std::string FormatProfile(const Profile& profile) {
  return FormatCall(ProfileSignatures(), profile, std::nullopt);
}

}  // namespace tensorwell

#include <utility>

#include "tensorwell/core/base/cancellation_poll.h"
#include "tensorwell/core/recipes/scope.h"
#include "tensorwell/core/spec/seed.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

// The $ has been taken.
absl::StatusOr<std::string> TakeTensorName(Scanner& scanner) {
  if (scanner.NextIs('"')) return scanner.TakeJsonString();
  return std::string(scanner.TakeUntil(" ,()[|"));
}

std::string_view TakeSliceText(Scanner& scanner) {
  return scanner.NextIs('[') ? scanner.TakeGroup() : std::string_view();
}

absl::StatusOr<Operand> ParseReference(Scanner& scanner, const Scope& scope) {
  TW_ASSIGN_OR_RETURN(const std::string name, TakeTensorName(scanner));
  if (!scope.tensors) {
    return Invalid(
        "$ names the tensor %s, but only a plan has other tensors; write its recipe in braces",
        Quote(name));
  }
  TW_ASSIGN_OR_RETURN(Spec spec, scope.tensors(name));
  return Operand(std::move(spec));
}

absl::StatusOr<Operand> ParseBraces(Scanner& scanner, const Parsing& parsing) {
  if (parsing.depth + 1 >= kMaxOperandChain)
    return Invalid("operands nest %d deep, which is past the limit; use fewer", kMaxOperandChain);
  const std::string_view text = scanner.TakeBraces();
  TW_RETURN_IF_ERROR(CancellationPoll().Step(text.size()));
  if (!text.ends_with('}')) return Invalid("%s is not closed; add }", Quote(text));
  TW_ASSIGN_OR_RETURN(
      const SpecFields fields,
      ParseRecipeFieldsIn(text.substr(1, text.size() - 2), parsing.scope, parsing.depth + 1));
  parsing.warnings.insert(parsing.warnings.end(), fields.warnings.begin(), fields.warnings.end());
  return Operand(fields.Over({}), {},
                 {.seed = !fields.seed, .stream = !fields.stream && !fields.name});
}

}  // namespace

bool StartsOperand(Scanner& scanner) { return scanner.NextIs('$') || scanner.NextIs('{'); }

std::string_view TakeOperandText(Scanner& scanner) {
  const std::string_view start = scanner.rest();
  if (scanner.Take('$')) {
    TakeTensorName(scanner).IgnoreError();  // Parsing the text will report it.
  } else {
    scanner.TakeBraces();
  }
  TakeSliceText(scanner);
  return Trim(start.substr(0, start.size() - scanner.rest().size()));
}

absl::StatusOr<Operand> ParseOperand(Scanner& scanner, const Parsing& parsing) {
  TW_ASSIGN_OR_RETURN(Operand whole, scanner.Take('$') ? ParseReference(scanner, parsing.scope)
                                                       : ParseBraces(scanner, parsing));
  const std::string_view slice = TakeSliceText(scanner);
  if (slice.empty()) return whole;
  TW_ASSIGN_OR_RETURN(Window window, ParseSlice(slice, whole.spec().shape, parsing.scope.dims));
  return Operand(whole.spec(), std::move(window), whole.inherits());
}

// Unlike a whole recipe, it leaves out the usual engine and version, and whatever it inherits.
std::string FormatOperand(const Operand& operand, std::optional<size_t> elide_above) {
  const Spec& spec = operand.spec();
  std::string text = '{' + spec.dtype.name() + FormatShape(spec.shape);
  if (spec.distribution) text += ' ' + FormatDistribution(*spec.distribution, elide_above);
  if (!operand.inherits().seed) text += " seed=" + FormatSeed(spec);
  const bool named = spec.name && (spec.stream == 0 || spec.stream == StreamForName(*spec.name));
  if (!operand.inherits().stream && !named) AppendText(&text, " stream=%d", spec.stream);
  if (spec.name) text += " name=" + FormatName(*spec.name);
  if (spec.counter_offset != 0) AppendText(&text, " offset=%d", spec.counter_offset);
  if (spec.engine && (spec.profile || spec.engine != Engine::kPhilox4x32))
    AppendText(&text, " engine=%s", EngineName(*spec.engine));
  if (spec.profile) text += " profile=" + FormatProfile(*spec.profile);
  if (spec.version != 1) AppendText(&text, " version=%d", spec.version);
  text += '}';
  if (operand.window().empty()) return text;
  const Window window = ResolveWindow(operand.window(), spec.shape).value_or(operand.window());
  const bool has_brackets = window.size() == 1 && window[0].indices;
  return text + (has_brackets ? FormatSlice(window) : '[' + FormatSlice(window) + ']');
}

}  // namespace tensorwell::internal

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/call.h"
#include "tensorwell/core/spec/arguments.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

using internal::SameName;
using internal::Scanner;

// Reads nested lists of numbers, which must make a rectangle.
class ListParser {
 public:
  ListParser(std::string_view field, Scanner& scanner) : field_(field), scanner_(scanner) {}

  // The opening bracket has been taken.
  absl::StatusOr<ParameterTensor> Parse() && {
    TW_RETURN_IF_ERROR(ParseList(0));
    return ParameterTensor(std::move(shape_), std::move(values_));
  }

 private:
  static constexpr int64_t kUnknown = -1;

  absl::Status Ragged() const {
    return Invalid("%s has lists of unequal length or depth; make them a rectangle", field_);
  }

  absl::Status ParseList(size_t axis) {
    if (axis == kMaxRank) return Invalid("%s nests more than %d lists deep", field_, kMaxRank);
    if (axis == shape_.size()) {
      if (!values_.empty()) return Ragged();
      shape_.resize(axis + 1, kUnknown);
    }
    int64_t size = 0;
    for (; !scanner_.Take(']'); ++size) {
      TW_RETURN_IF_ERROR(scanner_.Take('[') ? ParseList(axis + 1) : ParseElement(axis));
      if (!scanner_.Take(',') && !scanner_.NextIs(']')) {
        return Invalid("%s needs , or ] at %s", field_, scanner_.Here());
      }
    }
    if (shape_[axis] != kUnknown && shape_[axis] != size) return Ragged();
    shape_[axis] = size;
    return absl::OkStatus();
  }

  absl::Status ParseElement(size_t axis) {
    if (axis + 1 != shape_.size()) return Ragged();
    const std::string_view text = scanner_.TakeUntil(",[])");
    const absl::StatusOr<Number> number = ParseNumber("", text);
    if (!number.ok()) {
      return Invalid("value %d of %s%s", values_.size(), field_, number.status().message());
    }
    values_.push_back(number->ToDouble());
    return absl::OkStatus();
  }

  std::string_view field_;
  Scanner& scanner_;
  Shape shape_;
  std::vector<double> values_;
};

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

absl::StatusOr<Value> ParseValue(const Parameter& parameter, Scanner& scanner,
                                 const TensorLoader& loader) {
  if (scanner.Take('[')) return ListParser(parameter.name, scanner).Parse();
  if (scanner.Take('@')) return LoadFile(parameter.name, scanner, loader);

  std::string_view text = scanner.TakeUntil(",)[");
  if (constexpr std::string_view kElided = "sha256:"; text.starts_with(kElided)) {
    TW_ASSIGN_OR_RETURN(Shape shape, ParseShape(scanner.TakeGroup()));
    return ParameterTensor::Elided(std::move(shape), std::string(text.substr(kElided.size())));
  }
  if (parameter.kind == Parameter::kWord) {
    if (text.size() >= 2 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0]) {
      text = text.substr(1, text.size() - 2);
    }
    return absl::AsciiStrToLower(std::string(text));
  }
  if (SameName(text, "true") || SameName(text, "false")) return Number(SameName(text, "true"));
  return ParseNumber(parameter.name, text);
}

// Takes `name=` if that is next.
std::optional<std::string_view> TakeKeyword(Scanner& scanner) {
  if (scanner.NextIs('@')) return std::nullopt;
  Scanner ahead = scanner;
  const std::string_view name = ahead.TakeUntil("=,[)");
  if (!ahead.Take('=')) return std::nullopt;
  scanner = ahead;
  return name;
}

std::optional<Number> PeekNumber(Scanner scanner) {
  const absl::StatusOr<Number> number = ParseNumber("", scanner.TakeUntil(",)["));
  return number.ok() ? std::optional(*number) : std::nullopt;
}

// The opening parenthesis has been taken.
absl::Status ParseArguments(const Signature& signature, Scanner& scanner,
                            const TensorLoader& loader, Call& call) {
  bool named = false;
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
    } else if (call.arguments.size() == signature.parameters.size()) {
      return Invalid("%s: the value at %s is one too many; it is %s", call.name, scanner.Here(),
                     FormatSignature(signature));
    } else {
      parameter = &signature.parameters[call.arguments.size()];
    }
    if (call.Find(parameter->name) != nullptr) {
      return Invalid("%s: %s is given twice; give it once", call.name, parameter->name);
    }
    absl::StatusOr<Value> value = ParseValue(*parameter, scanner, loader);
    if (!value.ok()) return Annotate(value.status(), call.name);
    call.Set(parameter->name, *std::move(value));
    if (!scanner.Take(',') && !scanner.NextIs(')')) {
      return Invalid("%s needs , or ) at %s", call.name, scanner.Here());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Call> ParseCall(std::span<const Signature> signatures, std::string_view what,
                               std::string_view text, const TensorLoader& loader) {
  Scanner scanner(text);
  TW_ASSIGN_OR_RETURN(const Signature* signature,
                      internal::FindSignature(signatures, what, scanner.TakeUntil("([")));
  Call call{std::string(signature->name)};
  if (scanner.Take('(')) TW_RETURN_IF_ERROR(ParseArguments(*signature, scanner, loader, call));
  if (!scanner.AtEnd()) {
    return Invalid("%s %s is followed by %s; write it as %s", what, call.name, scanner.Here(),
                   FormatSignature(*signature));
  }
  return call;
}

}  // namespace

absl::StatusOr<Distribution> ParseDistribution(std::string_view text, const TensorLoader& loader) {
  return ParseCall(DistributionSignatures(), "distribution", text, loader);
}

absl::StatusOr<Profile> ParseProfile(std::string_view text) {
  return ParseCall(ProfileSignatures(), "profile", text, {});
}

}  // namespace tensorwell

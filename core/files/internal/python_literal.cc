#include "tensorwell/core/files/internal/python_literal.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

constexpr int kMaxDepth = 64;

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  absl::StatusOr<PythonLiteral> ParseAll() {
    TW_ASSIGN_OR_RETURN(PythonLiteral literal, ParseValue(0));
    SkipSpace();
    if (!rest_.empty()) return Expected("the end");
    return literal;
  }

 private:
  void SkipSpace() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool Take(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  bool TakeAfterSpace(std::string_view token) {
    SkipSpace();
    return Take(token);
  }

  absl::Status Expected(std::string_view what) const {
    return Invalid("expected %s at %s", what, Quote(rest_.substr(0, 24)));
  }

  absl::StatusOr<PythonLiteral> ParseValue(int depth) {
    if (depth > kMaxDepth) return Invalid("it nests more than %d deep", kMaxDepth);
    SkipSpace();
    const std::string_view start = rest_;
    TW_ASSIGN_OR_RETURN(PythonLiteral literal, ParseByFirstToken(depth));
    literal.source = start.substr(0, start.size() - rest_.size());
    return literal;
  }

  absl::StatusOr<PythonLiteral> ParseByFirstToken(int depth) {
    if (Take("(")) return ParseItems(PythonLiteral::kTuple, ")", depth);
    if (Take("[")) return ParseItems(PythonLiteral::kList, "]", depth);
    if (Take("{")) return ParseItems(PythonLiteral::kDict, "}", depth);
    if (Take("True")) return PythonLiteral{.kind = PythonLiteral::kBool, .integer = 1};
    if (Take("False")) return PythonLiteral{.kind = PythonLiteral::kBool};
    if (Take("'") || Take("u'")) return ParseString('\'');
    if (Take("\"") || Take("u\"")) return ParseString('"');
    return ParseInteger();
  }

  absl::StatusOr<PythonLiteral> ParseItems(PythonLiteral::Kind kind, std::string_view close,
                                           int depth) {
    PythonLiteral literal{.kind = kind};
    while (!TakeAfterSpace(close)) {
      TW_ASSIGN_OR_RETURN(PythonLiteral item, ParseValue(depth + 1));
      literal.items.push_back(std::move(item));
      if (kind == PythonLiteral::kDict && literal.items.size() % 2 == 1) {
        if (!TakeAfterSpace(":")) return Expected("a colon");
        TW_ASSIGN_OR_RETURN(PythonLiteral value, ParseValue(depth + 1));
        literal.items.push_back(std::move(value));
      }
      if (!TakeAfterSpace(",") && !rest_.starts_with(close)) return Expected("a comma");
    }
    return literal;
  }

  absl::StatusOr<PythonLiteral> ParseString(char quote) {
    for (size_t i = 0; i < rest_.size(); i += rest_[i] == '\\' ? 2 : 1) {
      if (rest_[i] != quote) continue;
      const std::string_view string = rest_.substr(0, i);
      rest_.remove_prefix(i + 1);
      return PythonLiteral{.kind = PythonLiteral::kString, .string = string};
    }
    return Expected("a closing quote");
  }

  absl::StatusOr<PythonLiteral> ParseInteger() {
    PythonLiteral literal{.kind = PythonLiteral::kInteger};
    const auto [end, error] =
        std::from_chars(rest_.data(), rest_.data() + rest_.size(), literal.integer);
    if (error != std::errc()) return Expected("a string, a 64-bit integer, a tuple or a list");
    rest_.remove_prefix(end - rest_.data());
    Take("L");  // Python 2 wrote "(3L, 4L)".
    return literal;
  }

  std::string_view rest_;
};

}  // namespace

absl::StatusOr<PythonLiteral> ParsePythonLiteral(std::string_view text) {
  return Parser(text).ParseAll();
}

}  // namespace tensorwell::internal

#include "tensorwell/core/base/text.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "nlohmann/json.hpp"
#include "tensorwell/core/json_string.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

bool IsSpace(char c) { return absl::ascii_isspace(static_cast<unsigned char>(c)); }

// The length of the JSON string that `text` starts with, or all of it if the string never closes.
size_t QuotedLength(std::string_view text) {
  for (size_t i = 1; i < text.size(); ++i) {
    if (text[i] == '"') return i + 1;
    if (text[i] == '\\') ++i;
  }
  return text.size();
}

}  // namespace

std::string_view Trim(std::string_view text) {
  while (!text.empty() && IsSpace(text.front())) text.remove_prefix(1);
  while (!text.empty() && IsSpace(text.back())) text.remove_suffix(1);
  return text;
}

std::string_view WithoutByteOrderMark(std::string_view text) {
  constexpr std::string_view kMark = "\uFEFF";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

std::string_view Unbracket(std::string_view text) {
  text = Trim(text);
  const bool enclosed = (text.starts_with('[') && text.ends_with(']')) ||
                        (text.starts_with('(') && text.ends_with(')'));
  return enclosed ? Trim(text.substr(1, text.size() - 2)) : text;
}

std::vector<std::string_view> SplitList(std::string_view text, std::string_view separators,
                                        size_t most) {
  std::vector<std::string_view> items;
  for (text = Trim(text); !text.empty() && items.size() < most;) {
    const size_t end = text.find_first_of(separators);
    items.push_back(Trim(text.substr(0, end)));
    if (end == std::string_view::npos) break;
    if (end + 1 == text.size() && text[end] != ',') items.emplace_back();
    text = Trim(text.substr(end + 1));
  }
  return items;
}

bool SameName(std::string_view a, std::string_view b) {
  const auto fold = [](char c) {
    return c == '-' ? '_' : absl::ascii_tolower(static_cast<unsigned char>(c));
  };
  return a == b || std::ranges::equal(a, b, {}, fold, fold);
}

bool IsUtf8(std::string_view text) {
  if (std::ranges::all_of(text, absl::ascii_isascii)) return true;
  try {
    return !nlohmann::json(text).dump().empty();
  } catch (const nlohmann::json::type_error&) {
    return false;
  }
}

std::string FormatName(std::string_view name) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(static_cast<unsigned char>(c)) ||
           std::string_view("_.-/:").find(c) != std::string_view::npos;
  };
  return !name.empty() && std::ranges::all_of(name, plain) ? std::string(name) : JsonString(name);
}

void Scanner::SkipSpace() {
  while (!rest_.empty() && IsSpace(rest_.front())) rest_.remove_prefix(1);
}

std::string_view Scanner::TakePrefix(size_t size) {
  const std::string_view prefix = rest_.substr(0, size);
  rest_.remove_prefix(prefix.size());
  return prefix;
}

bool Scanner::AtEnd() {
  SkipSpace();
  return rest_.empty();
}

bool Scanner::NextIs(char c) { return !AtEnd() && rest_.front() == c; }

bool Scanner::Take(char c) {
  if (!NextIs(c)) return false;
  rest_.remove_prefix(1);
  return true;
}

std::string_view Scanner::TakeUntil(std::string_view stops) {
  SkipSpace();
  const auto end = std::ranges::find_if(
      rest_, [&](char c) { return std::ranges::count(stops, IsSpace(c) ? ' ' : c) != 0; });
  return Trim(TakePrefix(static_cast<size_t>(end - rest_.begin())));
}

std::string_view Scanner::TakeExpression(std::string_view stops) {
  SkipSpace();
  size_t depth = 0;
  size_t end = 0;
  for (; end < rest_.size(); ++end) {
    const char c = rest_[end];
    if (depth == 0 && std::ranges::count(stops, c) != 0) break;
    if (c == '(') ++depth;
    if (c == ')' && depth > 0) --depth;
  }
  return Trim(TakePrefix(end));
}

std::string_view Scanner::TakeEnclosed(std::string_view openers, std::string_view closers) {
  if (AtEnd() || std::ranges::count(openers, rest_.front()) == 0) return {};
  size_t depth = 0;
  size_t end = 0;
  while (end < rest_.size()) {
    const char c = rest_[end];
    end += c == '"' ? QuotedLength(rest_.substr(end)) : 1;
    if (c == openers.front() || c == openers.back()) ++depth;
    if ((c == closers.front() || c == closers.back()) && --depth == 0) break;
  }
  return TakePrefix(end);
}

std::string_view Scanner::TakeGroup() { return TakeEnclosed("([", ")]"); }
std::string_view Scanner::TakeBraces() { return TakeEnclosed("{", "}"); }

absl::StatusOr<std::string> Scanner::TakeJsonString() {
  SkipSpace();
  const std::string_view quoted = TakePrefix(QuotedLength(rest_));
  const auto value = nlohmann::json::parse(quoted, nullptr, /*allow_exceptions=*/false);
  if (!value.is_string()) {
    return Invalid("%s is not a JSON string; close it with \" and write a backslash as \\\\",
                   Quote(quoted));
  }
  return value.get<std::string>();
}

std::string Scanner::Here() { return AtEnd() ? "the end" : Quote(rest_); }

}  // namespace tensorwell::internal

#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

// What the parsers of recipes, calls, shapes and slices share.
namespace tensorwell::internal {

std::string_view Trim(std::string_view text);

// Windows' editors put one at the start of a UTF-8 file.
std::string_view WithoutByteOrderMark(std::string_view text);

// Trimmed, and without one pair of enclosing [] or ().
std::string_view Unbracket(std::string_view text);

// The trimmed items between separators. Blank text has none, and a trailing comma adds none. It
// stops at `most` items, so ask for one more than may be.
std::vector<std::string_view> SplitList(std::string_view text, std::string_view separators = ",",
                                        size_t most = SIZE_MAX);

// Ignores case, and the difference between - and _.
bool SameName(std::string_view a, std::string_view b);

// "a, b, c", for messages.
template <class Items, class Name>
std::string JoinNames(const Items& items, Name name) {
  std::string text;
  for (const auto& item : items) {
    if (!text.empty()) text += ", ";
    text += std::invoke(name, item);
  }
  return text;
}

bool IsUtf8(std::string_view text);

// As it is if it is plain, and otherwise as a JSON string.
std::string FormatName(std::string_view name);

// Reads text from left to right. Every method first skips white space.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool AtEnd();
  bool NextIs(char c);

  // Skips `c` if it is next.
  bool Take(char c);

  // Everything before the first of `stops`, or before white space if `stops` has a space; trimmed.
  std::string_view TakeUntil(std::string_view stops);

  // The same, passing over whatever is in parentheses.
  std::string_view TakeExpression(std::string_view stops);

  // A bracketed group with its brackets, if one is next. One that never closes runs to the end.
  std::string_view TakeGroup();

  // The same for a group in braces.
  std::string_view TakeBraces();

  // The value of the JSON string that is next.
  absl::StatusOr<std::string> TakeJsonString();

  // What remains, for messages: `"x, 3)"` or `the end`.
  std::string Here();

  std::string_view rest() const { return rest_; }

 private:
  void SkipSpace();
  std::string_view TakePrefix(size_t size);
  std::string_view TakeEnclosed(std::string_view openers, std::string_view closers);

  std::string_view rest_;
};

}  // namespace tensorwell::internal

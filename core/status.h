#pragma once

#include <new>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"

#define TW_RETURN_IF_ERROR(expression)                              \
  do {                                                              \
    if (::absl::Status tw_status = (expression); !tw_status.ok()) { \
      return tw_status;                                             \
    }                                                               \
  } while (false)

#define TW_JOIN_EXPANDED(a, b) a##b
#define TW_JOIN(a, b) TW_JOIN_EXPANDED(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define TW_ASSIGN_OR_RETURN_VIA(result, target, ...)   \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return std::move(result).status(); \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

// TW_ASSIGN_OR_RETURN(const Spec spec, ParseRecipe(text));
#define TW_ASSIGN_OR_RETURN(target, ...) \
  TW_ASSIGN_OR_RETURN_VIA(TW_JOIN(tw_result_, __COUNTER__), target, __VA_ARGS__)

namespace tensorwell {

namespace internal {

struct TextSink {
  std::string* text;
  bool out_of_memory = false;

  friend void AbslFormatFlush(TextSink* sink, absl::string_view part) {
    try {
      sink->text->append(part.data(), part.size());
    } catch (const std::bad_alloc&) {
      sink->out_of_memory = true;
    }
  }
};

}  // namespace internal

// The core's absl::StrAppendFormat and absl::StrFormat. Those append in a destructor, and so abort
// when memory runs out. These throw std::bad_alloc.
template <class... Args>
void AppendText(std::string* text, const absl::FormatSpec<Args...>& format, const Args&... args) {
  internal::TextSink sink{text};
  absl::Format(&sink, format, args...);
  if (sink.out_of_memory) throw std::bad_alloc();
}

template <class... Args>
std::string FormatText(const absl::FormatSpec<Args...>& format, const Args&... args) {
  std::string text;
  AppendText(&text, format, args...);
  return text;
}

// INVALID_ARGUMENT. The message should name the field, the value and the remedy.
template <class... Args>
absl::Status Invalid(const absl::FormatSpec<Args...>& format, const Args&... args) {
  return absl::InvalidArgumentError(FormatText(format, args...));
}

// `status` with "`context`: " before its message. OK stays OK.
absl::Status Annotate(const absl::Status& status, std::string_view context);

// A user's text, made safe for one line of a message: quoted, escaped, and cut if long.
std::string Quote(std::string_view text);

}  // namespace tensorwell

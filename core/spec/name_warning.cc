#include "tensorwell/core/spec/name_warning.h"

#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

struct StrayCharacter {
  std::string_view text;
  std::string_view description;
};

// What a name may catch at either end.
constexpr StrayCharacter kStrayCharacters[] = {
    {",", "comma"},
    {";", "semicolon"},
    {"`", "backquotes"},
    {"\u2018", "curly quotes"},
    {"\u2019", "curly quotes"},
    {"\u201C", "curly quotes"},
    {"\u201D", "curly quotes"},
    {"\u201E", "curly quotes"},
    {"\u00AB", "angle quotes"},
    {"\u00BB", "angle quotes"},
    {"\u200B", "invisible space"},
    {"\u202F", "narrow space"},
    {"\uFEFF", "byte-order mark"},
};

}  // namespace

std::optional<std::string> WarnOfBareName(std::string_view name) {
  if (name.find('|') != std::string_view::npos) {
    return FormatText(
        "name is %s, with no step; for a step, put a space before the |, and for that name, "
        "put it in double quotes in a recipe",
        Quote(name));
  }
  for (const auto& [text, description] : kStrayCharacters) {
    if (!name.starts_with(text) && !name.ends_with(text)) continue;
    return FormatText(
        "name is %s, with its %s, which picks another stream than the name without; if you mean "
        "that, put it in straight double quotes in a recipe",
        Quote(name), description);
  }
  return std::nullopt;
}

}  // namespace tensorwell::internal

#include "tensorwell/core/plans/internal/typed_recipe.h"

#include <cstddef>
#include <optional>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/spec/lists.h"

namespace tensorwell::internal {
namespace {

// Either takes text from the scanner and returns what replaces it, or returns nothing.
using RecipeEdit = absl::FunctionRef<std::optional<std::string>(Scanner&, bool is_nested)>;

// Takes `key=` if that is next.
bool TakeKey(Scanner& scanner, std::string_view key) {
  if (!SameName(scanner.rest().substr(0, key.size()), key)) return false;
  Scanner ahead(scanner.rest().substr(key.size()));
  if (!ahead.Take('=')) return false;
  scanner = ahead;
  return true;
}

// A JSON string, or else the text before one of `stops`.
std::string TakeText(Scanner& scanner, std::string_view stops) {
  return scanner.NextIs('"') ? scanner.TakeJsonString().value_or("")
                             : std::string(scanner.TakeUntil(stops));
}

// Offers `edit` the start of each word. It passes over strings, names and paths, which can hold
// anything.
std::string EditRecipe(std::string_view rest, RecipeEdit edit) {
  std::string edited;
  std::string open;  // The brackets that are not yet closed.
  while (!rest.empty()) {
    const char next = rest.front();
    const bool is_nested = !open.empty();
    const auto is_in_word = [](char c) {
      return absl::ascii_isalnum(static_cast<unsigned char>(c)) || c == '_';
    };
    Scanner scanner(rest);
    if (is_in_word(next) || next == '@') {
      if (const std::optional<std::string> replacement = edit(scanner, is_nested)) {
        edited += *replacement;
        rest = scanner.rest();
        continue;
      }
      scanner = Scanner(rest);
    }
    size_t size = 1;
    if (next == '"' || (next == '@' && scanner.Take('@'))) {
      TakeText(scanner, ",)");
    } else if (next == '$' && scanner.Take('$')) {
      TakeText(scanner, is_nested ? " ,()[|}" : " ,()[|");
    } else if ((!is_nested || open.back() == '{') && TakeKey(scanner, "name")) {
      TakeText(scanner, is_nested ? " }" : " ");
    } else if (next == '(' || next == '[' || next == '{') {
      open += next;
    } else if ((next == ')' || next == ']' || next == '}') && !open.empty()) {
      open.pop_back();
    } else {
      while (is_in_word(next) && size < rest.size() && is_in_word(rest[size])) ++size;
    }
    if (scanner.rest().size() < rest.size()) size = rest.size() - scanner.rest().size();
    edited += rest.substr(0, size);
    rest.remove_prefix(size);
  }
  return edited;
}

}  // namespace

bool TakesStreamFromName(std::optional<Engine> named) { return !named || named == Engine::kArs7; }

std::string_view DTypeAndShape(std::string_view recipe) {
  Scanner scanner(recipe);
  scanner.TakeUntil("[(");
  scanner.TakeGroup();
  return recipe.substr(0, recipe.size() - scanner.rest().size());
}

std::string WithoutSeed(std::string_view recipe, uint64_t seed) {
  const auto edit = [&](Scanner& scanner, bool is_nested) -> std::optional<std::string> {
    SpecFields fields;
    const bool is_seed =
        !is_nested && TakeKey(scanner, "seed") && fields.Set("seed", TakeText(scanner, " |")).ok();
    return is_seed && fields.seed == seed ? std::optional<std::string>("") : std::nullopt;
  };
  return std::string(Trim(EditRecipe(recipe, edit)));
}

std::string WithFilesAsLists(std::string_view recipe, const LoadedFiles& files) {
  constexpr std::string_view kElided = "sha256:";
  return EditRecipe(
      recipe, [&](Scanner& scanner, bool /*is_nested*/) -> std::optional<std::string> {
        std::string path;
        std::optional<Shape> shape;
        if (scanner.Take('@')) {
          path = TakeText(scanner, ",)");
        } else if (scanner.rest().starts_with(kElided)) {
          path = ParameterFileName(scanner.TakeUntil(",)[").substr(kElided.size()));
          shape = tensorwell::ParseShape(scanner.TakeGroup()).value_or(Shape{0});
        }
        const auto file = files.find(path);
        if (file == files.end()) return std::nullopt;
        const std::span<const double> values = file->second.values();
        if (!shape) shape = file->second.shape();
        if (values.empty() || CountElements(*shape).value_or(0) != values.size())
          return std::nullopt;
        return FormatLists(*shape, [&](size_t i) { return Number(values[i]).ToString(); });
      });
}

}  // namespace tensorwell::internal

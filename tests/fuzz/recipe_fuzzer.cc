// The input is a recipe, then optionally `#` and a slice.

#include <string>

#include "tensorwell/core/recipe.h"
#include "tensorwell/tests/fuzz/checks.h"

namespace tensorwell::fuzz {

void Check(std::string_view input) {
  const auto [recipe, slice] = SplitOnce(input, '#');
  const absl::StatusOr<Spec> spec = ParseRecipe(recipe);
  if (!Accepted(spec)) return;
  const absl::StatusOr<Generator> generator = Generator::Create(*spec);
  if (!Accepted(generator)) return;

  const std::string printed = FormatRecipe(*spec);
  Require(Must(ParseRecipe(printed), "a printed recipe parses") == *spec,
          "a printed recipe reads back as the same spec", printed);
  CheckRecipeRoundTrip(*generator);
  const std::string elided = FormatRecipe(generator->spec(), /*elide_above=*/2);
  Require(Must(ParseRecipe(elided), "an elided recipe parses") ==
              Must(ParseRecipe(generator->recipe()), "a resolved recipe parses"),
          "an elided recipe stands for the same spec", elided);

  const absl::StatusOr<Window> window = slice.empty() ? Window{} : ParseSlice(slice, spec->shape);
  if (!Accepted(window)) return;
  const absl::StatusOr<Reader> reader = generator->Open(*window);
  if (Accepted(reader)) CheckWindowEqualsWhole(*reader);
}

}  // namespace tensorwell::fuzz

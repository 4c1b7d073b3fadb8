#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "tensorwell/core/sha256.h"

namespace tensorwell {

// A header names a parameter tensor or index array with more values than this by its SHA-256.
// Clients compare replicas by their headers' recipes, so the figure is part of the protocol.
inline constexpr size_t kHeaderElideAbove = 256;

// Operands can make a recipe longer than a message may be, so a header names a long one likewise.
inline constexpr size_t kMaxHeaderRecipeBytes = size_t{128} << 10;

// `recipe` was printed with kHeaderElideAbove.
inline std::string RecipeInHeader(const std::string& recipe) {
  if (recipe.size() <= kMaxHeaderRecipeBytes) return recipe;
  return "sha256:" + Sha256Hex(std::as_bytes(std::span(recipe)));
}

}  // namespace tensorwell

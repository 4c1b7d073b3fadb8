#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tensorwell/core/plans/internal/parameter_files.h"
#include "tensorwell/core/spec.h"

// Recipes as people type them in a plan, which keeps the text if the spec has lost the dims, say.
namespace tensorwell::internal {

// Whether a recipe that names this engine, or none, takes its stream from its tensor's name. One
// that names philox4x32 does not, since a printed recipe names it and leaves out `stream=0`.
bool TakesStreamFromName(std::optional<Engine> named);

// The recipe as far as the end of its shape.
std::string_view DTypeAndShape(std::string_view recipe);

// Leaves out the recipe's own `seed=` if it has that value.
std::string WithoutSeed(std::string_view recipe, uint64_t seed);

// Writes out each `@file` and `sha256:HEX[SHAPE]` as a list.
std::string WithFilesAsLists(std::string_view recipe, const LoadedFiles& files);

}  // namespace tensorwell::internal

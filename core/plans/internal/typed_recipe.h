#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tensorwell/core/plans/internal/parameter_files.h"

// Edits to the text that a plan keeps of a valid recipe, because its spec has lost the dims, say.
namespace tensorwell::internal {

// The recipe as far as the end of its shape.
std::string_view DTypeAndShape(std::string_view recipe);

// Leaves out the recipe's own `seed=` if it has that value.
std::string WithoutSeed(std::string_view recipe, uint64_t seed);

// Writes out each `@file` and `sha256:HEX[SHAPE]` as a list.
std::string WithFilesAsLists(std::string_view recipe, const LoadedFiles& files);

}  // namespace tensorwell::internal

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tensorwell/core/plans/internal/parameter_files.h"

// Edits to a valid recipe that uses dims or `$name`. Its spec has lost those, so a plan keeps the
// text.
namespace tensorwell::internal {

// Leaves out the recipe's own `seed=` if it has that value.
std::string WithoutSeed(std::string_view recipe, uint64_t seed);

// Writes out each `@file` and `sha256:HEX[SHAPE]` as a list.
std::string WithFilesAsLists(std::string_view recipe, const LoadedFiles& files);

}  // namespace tensorwell::internal

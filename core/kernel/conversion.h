#pragma once

#include <cstddef>

#include "tensorwell/core/dtype.h"

namespace tensorwell::internal {

// Converts scalars of bool, an integer or a real float dtype to another, as docs/spec/stream.md
// defines. `count` is a multiple of 32, up to kTileScalars. Returns false if there is a NaN that
// `to` cannot hold; that scalar then has any value.
bool ConvertScalars(const std::byte* in, DType from, size_t count, DType to, std::byte* out);

// Whether every value is from `low` to `high`, and whole if it must be. It reads just `count`.
bool AllWithin(const double* values, size_t count, double low, double high, bool whole);

}  // namespace tensorwell::internal

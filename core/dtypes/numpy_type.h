#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tensorwell/core/dtype.h"

namespace tensorwell::internal {

// A plain type of NumPy's, which may be one that tensorwell lacks.
struct NumPyType {
  char kind = 0;       // As in its type code: 'f', 'V', 'O'.
  uint64_t bytes = 0;  // Of an element.
  std::optional<DType> dtype = {};
  bool big_endian = false;  // Only with a `dtype`.
};

// Reads text as numpy.dtype does on 64-bit Linux, with ml_dtypes loaded: a code ("<f4", "d",
// "|S16",
// ">M8[ns]") or a name ("float32", "intc"). Also knows the codes that numpy.save gives those of
// ml_dtypes' types that it does not confuse with another.
std::optional<NumPyType> ParseNumPyType(std::string_view text);

}  // namespace tensorwell::internal

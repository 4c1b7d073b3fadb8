// What the parsers of every file format say of a bad header.
#pragma once

#include "tensorwell/core/status.h"

namespace tensorwell::internal {

inline absl::Status TruncatedHeader() {
  return Invalid("the file is truncated: it ends in its header");
}

}  // namespace tensorwell::internal

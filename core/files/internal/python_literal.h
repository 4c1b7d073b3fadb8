#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace tensorwell::internal {

// The part of Python's literal syntax that .npy headers use. The views point into the parsed text.
struct PythonLiteral {
  enum Kind { kString, kInteger, kBool, kTuple, kList, kDict };
  Kind kind = kString;
  std::string_view source = {};           // All of it, as written.
  std::string_view string = {};           // Between the quotes, with any escapes left in.
  int64_t integer = 0;                    // Also a bool's value.
  std::vector<PythonLiteral> items = {};  // A dict's keys and values take turns.
};

absl::StatusOr<PythonLiteral> ParsePythonLiteral(std::string_view text);

}  // namespace tensorwell::internal

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace tensorwell::internal {

// A JSON value whose numbers keep their text, so that none is rounded.
struct JsonValue {
  enum Kind { kString, kNumber, kObject, kOther };
  Kind kind = kOther;
  std::string key = {};   // In the object that holds it.
  std::string text = {};  // For an object or another kind, words for a message: "a list".
  std::vector<JsonValue> members = {};
};

// Reads JSON as people save it: UTF-8 or UTF-16 with a byte-order mark, comments (//, /* */ or #)
// and trailing commas. Refuses a repeated key by name.
absl::StatusOr<JsonValue> ParsePlanJson(std::string_view bytes);

}  // namespace tensorwell::internal

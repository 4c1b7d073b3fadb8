#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace tensorwell::internal {

// The bearer token in `text`, which may be all of a file: without a byte-order mark, or the white
// space around it. An error starts with `name`, and never shows the text.
absl::StatusOr<std::string> ParseToken(std::string_view name, std::string_view text);

}  // namespace tensorwell::internal

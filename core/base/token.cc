#include "tensorwell/core/base/token.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {

absl::StatusOr<std::string> ParseToken(std::string_view name, std::string_view text) {
  const std::string_view token = Trim(WithoutByteOrderMark(text));
  if (token.empty()) return Invalid("%s is empty; write a token into it", name);
  if (!std::ranges::all_of(token, absl::ascii_isprint)) {
    return Invalid("%s must hold one line of printable ASCII: a single token", name);
  }
  return std::string(token);
}

}  // namespace tensorwell::internal

#include "tensorwell/client/protocol/deadline.h"

#include "absl/strings/str_format.h"
#include "tensorwell/client/protocol/failure.h"

namespace tensorwell::client_internal {

absl::Status Deadline::Error(std::string_view state) const {
  return absl::DeadlineExceededError(
      absl::StrFormat("the timeout of %s has passed, with %s",
                      FormatSeconds(timeout_.value_or(std::chrono::milliseconds(0))), state));
}

}  // namespace tensorwell::client_internal

#include "tensorwell/server/scheduler/limits.h"

#include "absl/strings/cord.h"

namespace tensorwell::server {
namespace {

constexpr char kLimitPayload[] = "tensorwell/limit";

// Made in advance, as there may be no memory for it when it is needed.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const absl::Status* const kOutOfMemory = new absl::Status(TagWithLimit(
    "system-memory", absl::UnavailableError("the server is out of memory; retry shortly, or "
                                            "lower its --memory-budget")));

}  // namespace

absl::Status TagWithLimit(std::string_view limit, absl::Status refusal) {
  refusal.SetPayload(kLimitPayload, absl::Cord(absl::string_view(limit.data(), limit.size())));
  return refusal;
}

std::string LimitTag(const absl::Status& status) {
  return std::string(status.GetPayload(kLimitPayload).value_or(absl::Cord()));
}

absl::Status OutOfMemory() { return *kOutOfMemory; }

}  // namespace tensorwell::server

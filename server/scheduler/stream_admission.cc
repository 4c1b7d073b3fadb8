#include "tensorwell/server/scheduler/stream_admission.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_format.h"
#include "tensorwell/core/number.h"

namespace tensorwell::server {
namespace {

absl::Status Overloaded(std::string_view flag, std::string_view value) {
  return absl::UnavailableError(absl::StrFormat(
      "the server is at its %s of %s; retry shortly, or raise the flag", flag, value));
}

}  // namespace

absl::StatusOr<Budget::Lease> StreamAdmission::Enter() {
  if (streams_ >= limits_.max_streams) {
    return Overloaded("--max-streams", std::to_string(limits_.max_streams));
  }
  auto lease = budget_.Take(Budget::Use::kReservation, kReservedBlocks * kSmallBlockBytes);
  if (!lease) return OutOfBudget();
  ++streams_;
  return *std::move(lease);
}

absl::Status StreamAdmission::Charge(uint64_t bytes, Budget::Lease& account) {
  account = {};
  if (bytes <= kUnbudgetedBytes) return absl::OkStatus();
  auto lease = budget_.Take(Budget::Use::kParameters, bytes);
  if (!lease) return OutOfBudget();
  account = *std::move(lease);
  return absl::OkStatus();
}

absl::Status StreamAdmission::CheckHeavyRoom(size_t running) const {
  if (running < limits_.max_heavy_streams) return absl::OkStatus();
  return Overloaded("--max-heavy-streams", std::to_string(limits_.max_heavy_streams));
}

absl::Status StreamAdmission::OutOfBudget() const {
  return Overloaded("--memory-budget", FormatByteCount(limits_.memory_budget));
}

}  // namespace tensorwell::server

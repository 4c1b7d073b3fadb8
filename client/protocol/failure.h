#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "tensorwell/client/options.h"

// What a replica's failure means, and how to tell it.
namespace tensorwell::client_internal {

enum class Recovery : uint8_t {
  kRetry,      // The same request may work later, there or elsewhere.
  kElsewhere,  // That replica will never serve it, but another may.
  kNone,       // The read fails.
};

// `admitted`: the replica had already sent part of the answer.
Recovery RecoveryFrom(const absl::Status& failure, bool admitted);

// A server's message, and the item of a batch that it starts by naming, if any.
struct ItemFailure {
  std::optional<size_t> index;
  std::string_view cause;  // Points into the status.
};
ItemFailure SplitOffItem(const absl::Status& failure);

// Whether a server met a bad element of an operand, as any other would.
bool IsBadElement(const absl::Status& failure);

// The pause after a replica's `failures`-th failure in a row: between half and all of a doubling,
// capped time. `jitter` is in [0, 1).
std::chrono::milliseconds Backoff(const RetryOptions& retry, int failures, double jitter);

// A status from gRPC or a server, without gRPC's boilerplate, and safe for one line of a terminal.
// A proxy's HTTP status is named, and gets the code for what it means.
absl::Status CleanStatus(const absl::Status& status);

// Whether a clean status is a proxy's own.
bool IsFromProxy(const absl::Status& failure);

// Whether this is all that gRPC kept of a proxy's error page. grpcio drops the HTTP status of a
// page that ends before it has asked for the headers.
bool IsLostProxyStatus(const absl::Status& failure);

// UNAVAILABLE, for a server that was silent so long.
absl::Status NoAnswer(std::chrono::steady_clock::duration silence);

// DATA_LOSS, for a response that cannot be read.
absl::Status Malformed();

// FAILED_PRECONDITION, for a server that understands a request's `what` otherwise.
absl::Status Disagreement(std::string_view what, std::string_view theirs, std::string_view ours);

// "server `label`: ...", with the same code.
absl::Status AtServer(const std::string& label, const absl::Status& failure);

// The failures of several servers as one, after `summary`. It keeps their code if they share one.
absl::Status Combine(const std::string& summary, const std::vector<absl::Status>& failures);

// As Combine, when no server has answered, with what to check.
absl::Status Unreachable(const RemoteOptions& options, const std::vector<absl::Status>& failures);

// "3 s", "0.25 s".
std::string FormatSeconds(std::chrono::steady_clock::duration duration);

}  // namespace tensorwell::client_internal

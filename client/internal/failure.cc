#include "tensorwell/client/internal/failure.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"

namespace tensorwell::client_internal {
namespace {

constexpr size_t kMaxMessageBytes = 2000;
constexpr size_t kMaxListedFailures = 8;

}  // namespace

Verdict Judge(const absl::Status& failure, bool admitted) {
  switch (failure.code()) {
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kCancelled:  // An eviction, or the end of a drain.
    case absl::StatusCode::kAborted:
    case absl::StatusCode::kDeadlineExceeded:  // A proxy's: this client sets none.
    case absl::StatusCode::kDataLoss:
    case absl::StatusCode::kInternal:  // With UNKNOWN, what gRPC makes of a broken connection.
    case absl::StatusCode::kUnknown:
      return Verdict::kRetry;
    case absl::StatusCode::kResourceExhausted:
      // Servers check their limits first. Later, it is gRPC refusing a damaged message's length.
      return admitted ? Verdict::kRetry : Verdict::kPermanent;
    case absl::StatusCode::kUnimplemented:
      return Verdict::kElsewhere;
    default:
      return Verdict::kPermanent;
  }
}

std::chrono::milliseconds Backoff(const RetryOptions& retry, int failures, double jitter) {
  std::chrono::milliseconds limit = retry.initial_backoff;
  for (int i = 1; i < failures && limit < retry.max_backoff; ++i) limit *= 2;
  return std::chrono::ceil<std::chrono::milliseconds>(std::min(limit, retry.max_backoff) *
                                                      (1 + jitter) / 2);
}

absl::Status Tidy(const absl::Status& status) {
  std::string message(status.message().substr(0, kMaxMessageBytes));
  if (message.starts_with("failed to connect to all addresses")) {
    // "...; last error: UNKNOWN: ipv4:127.0.0.1:1: Failed to connect to remote host: REASON"
    // Newer gRPC follows a TLS handshake's reason with the status of the socket.
    if (message.ends_with(": OK")) message.resize(message.rfind(": "));
    const size_t reason = message.rfind(": ");
    message = reason == std::string::npos ? "cannot connect"
                                          : "cannot connect (" + message.substr(reason + 2) + ")";
  }
  if (message.empty()) message = absl::StatusCodeToString(status.code());
  std::ranges::replace_if(message, [](unsigned char c) { return absl::ascii_iscntrl(c); }, ' ');
  return {status.code(), message};
}

absl::Status NoAnswer(std::chrono::steady_clock::duration silence) {
  return absl::UnavailableError("no answer for " + FormatSeconds(silence));
}

absl::Status AtServer(const std::string& label, const absl::Status& failure) {
  return {failure.code(), absl::StrFormat("server %s: %s", label, failure.message())};
}

absl::Status Combine(const std::string& summary, const std::vector<absl::Status>& failures) {
  absl::StatusCode code = failures.empty() ? absl::StatusCode::kUnavailable : failures[0].code();
  std::string message = summary;
  for (size_t i = 0; i < failures.size(); ++i) {
    if (failures[i].code() != code) code = absl::StatusCode::kUnavailable;
    if (i < kMaxListedFailures) absl::StrAppendFormat(&message, "\n  %s", failures[i].message());
  }
  if (failures.size() > kMaxListedFailures) {
    absl::StrAppendFormat(&message, "\n  and %d more", failures.size() - kMaxListedFailures);
  }
  return {code, message};
}

std::string UnreachableRemedy(const RemoteOptions& options) {
  if (!options.tls) return "check the address, that the server runs, and whether it needs TLS";
  return "check the address, that the server runs with TLS, that its certificate is trusted and "
         "has that name, and whether it needs a client certificate";
}

std::string FormatSeconds(std::chrono::steady_clock::duration duration) {
  return absl::StrFormat("%.4g s", std::chrono::duration<double>(duration).count());
}

}  // namespace tensorwell::client_internal

#include "tensorwell/client/protocol/failure.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/bad_element.h"

namespace tensorwell::client_internal {
namespace {

constexpr size_t kMaxMessageBytes = 2000;
constexpr size_t kMaxListedFailures = 8;
constexpr std::string_view kProxyAnswer = "a proxy answered with HTTP status ";

// gRPC gives the status of an answer that is not gRPC only in its message. A server's own message
// may have the same words, but only where it quotes a user's text.
std::optional<int> HttpStatus(std::string_view message) {
  constexpr std::string_view kWords = "http2 header with status: ";
  const size_t start = message.find(kWords);
  int status = 0;
  if (start == std::string_view::npos || message.find_first_of("\"'") < start ||
      !absl::SimpleAtoi(std::string(message.substr(start + kWords.size(), 3)), &status)) {
    return std::nullopt;
  }
  return status;
}

absl::Status ProxyAnswer(int status) {
  const auto means = [status](absl::StatusCode code, std::string_view meaning) {
    return absl::Status(code, absl::StrFormat("%s%d: %s", kProxyAnswer, status, meaning));
  };
  switch (status) {
    case 401:
      return means(absl::StatusCode::kUnauthenticated, "it wants other credentials");
    case 403:
      return means(absl::StatusCode::kPermissionDenied, "it forbids the call");
    case 404:
      return means(absl::StatusCode::kNotFound,
                   "it has no route for the call; have it pass on /tensorwell.v1.TensorService/");
    case 413:
      return means(absl::StatusCode::kResourceExhausted,
                   "the request is too large for it; raise its limit on a request's body, such as "
                   "nginx's client_max_body_size");
    case 408:
    case 429:
      return means(absl::StatusCode::kUnavailable, "it is busy");
    default:
      return status >= 500 ? means(absl::StatusCode::kUnavailable, "no server behind it answered")
                           : means(absl::StatusCode::kFailedPrecondition,
                                   "it does not pass the call on; check its configuration");
  }
}

std::string_view Remedy(const RemoteOptions& options, const std::vector<absl::Status>& failures) {
  if (std::ranges::any_of(failures, IsFromProxy)) return "check the servers behind the proxy";
  if (!options.tls) return "check the address, that the server runs, and whether it needs TLS";
  return "check the address, that the server runs with TLS, that its certificate is trusted and "
         "has that name, and whether it needs a client certificate";
}

}  // namespace

Recovery RecoveryFrom(const absl::Status& failure, bool admitted) {
  switch (failure.code()) {
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kCancelled:  // An eviction, or the end of a drain.
    case absl::StatusCode::kAborted:
    case absl::StatusCode::kDeadlineExceeded:  // A proxy's: this client sends none.
    case absl::StatusCode::kDataLoss:
    case absl::StatusCode::kInternal:  // With UNKNOWN, what gRPC makes of a broken connection.
    case absl::StatusCode::kUnknown:
      return Recovery::kRetry;
    case absl::StatusCode::kResourceExhausted:
      // Servers check their limits first. Later, it is gRPC refusing a damaged message's length.
      return admitted ? Recovery::kRetry : Recovery::kNone;
    case absl::StatusCode::kInvalidArgument:
      // This client has compiled the recipe, so a server that finds it invalid is an older release.
      return IsBadElement(failure) ? Recovery::kNone : Recovery::kElsewhere;
    case absl::StatusCode::kUnimplemented:
    case absl::StatusCode::kNotFound:  // A proxy's.
      return Recovery::kElsewhere;
    default:
      return Recovery::kNone;
  }
}

ItemFailure SplitOffItem(const absl::Status& failure) {
  constexpr std::string_view kStart = "tensors[", kEnd = "]: ";
  const std::string_view text(failure.message().data(), failure.message().size());
  if (!text.starts_with(kStart)) return {std::nullopt, text};
  size_t index = 0;
  const auto [stop, error] =
      std::from_chars(text.data() + kStart.size(), text.data() + text.size(), index);
  const std::string_view rest = text.substr(stop - text.data());
  if (error != std::errc() || !rest.starts_with(kEnd)) return {std::nullopt, text};
  return {index, rest.substr(kEnd.size())};
}

bool IsBadElement(const absl::Status& failure) {
  return absl::IsInvalidArgument(failure) && SplitOffItem(failure).cause.starts_with(kBadElement);
}

std::chrono::milliseconds Backoff(const RetryOptions& retry, int failures, double jitter) {
  std::chrono::milliseconds limit = retry.initial_backoff;
  for (int i = 1; i < failures && limit < retry.max_backoff; ++i) limit *= 2;
  return std::chrono::ceil<std::chrono::milliseconds>(std::min(limit, retry.max_backoff) *
                                                      (1 + jitter) / 2);
}

absl::Status CleanStatus(const absl::Status& status) {
  std::string message(status.message().substr(0, kMaxMessageBytes));
  if (const std::optional<int> http = HttpStatus(message)) return ProxyAnswer(*http);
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

bool IsFromProxy(const absl::Status& failure) {
  return std::string(failure.message()).find(kProxyAnswer) != std::string::npos;
}

bool IsLostProxyStatus(const absl::Status& failure) {
  return absl::StrContains(failure.message(), "Data frame with END_STREAM flag received");
}

absl::Status NoAnswer(std::chrono::steady_clock::duration silence) {
  return absl::UnavailableError("no answer for " + FormatSeconds(silence));
}

absl::Status Malformed() { return absl::DataLossError("a response is malformed"); }

absl::Status Disagreement(std::string_view what, std::string_view theirs, std::string_view ours) {
  return absl::FailedPreconditionError(
      absl::StrFormat("it resolves the %s to %s, but this client to %s; replicas that disagree "
                      "would mix two tensors, so run the same release on it, or leave it out",
                      what, Quote(theirs), Quote(ours)));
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

absl::Status Unreachable(const RemoteOptions& options, const std::vector<absl::Status>& failures) {
  return Combine(absl::StrFormat("no server is reachable; %s", Remedy(options, failures)),
                 failures);
}

std::string FormatSeconds(std::chrono::steady_clock::duration duration) {
  return absl::StrFormat("%.4g s", std::chrono::duration<double>(duration).count());
}

}  // namespace tensorwell::client_internal

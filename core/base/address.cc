#include "tensorwell/core/base/address.h"

#include <arpa/inet.h>
#include <sys/un.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

constexpr uint16_t kDefaultPort = 50051;

bool IsNumeric(int family, std::string_view host) {
  in6_addr address{};
  return host.find('\0') == std::string_view::npos &&
         inet_pton(family, std::string(host).c_str(), &address) == 1;
}

bool IsHostName(std::string_view host) {
  return std::ranges::all_of(host, [](unsigned char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_';
  });
}

// With or without a zone, as in fe80::1%eth0.
bool IsIpv6(std::string_view host) {
  const size_t percent = host.find('%');
  return IsNumeric(AF_INET6, host.substr(0, percent)) &&
         (percent == std::string_view::npos || IsHostName(host.substr(percent + 1)));
}

bool IsDigits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

absl::StatusOr<Endpoint> ParseServer(std::string_view text) {
  TW_ASSIGN_OR_RETURN(const Address address, ParseAddress(text));
  if (address.socket_path) return Endpoint{.socket_path = *address.socket_path};
  if (address.port == 0) return Invalid("has port 0, on which no server listens");
  return Endpoint{address.host.empty() ? "127.0.0.1" : address.host,
                  address.port.value_or(kDefaultPort)};
}

absl::StatusOr<Endpoint> ParseListener(std::string_view text) {
  TW_ASSIGN_OR_RETURN(const Address address, ParseAddress(text));
  if (address.socket_path) return Endpoint{.socket_path = *address.socket_path};
  // gRPC would take the host `unix` for a socket.
  if (address.host.empty() || address.host == "unix") return Invalid("has no host");
  if (!address.port) return Invalid("has no port");
  return Endpoint{address.host, *address.port};
}

}  // namespace

absl::StatusOr<Address> ParseAddress(std::string_view text) {
  text = Trim(text);
  if (constexpr std::string_view kUnix = "unix:";
      text.starts_with(kUnix) && !IsDigits(text.substr(kUnix.size()))) {
    std::string_view path = text.substr(kUnix.size());
    if (path.starts_with("///")) path.remove_prefix(2);
    if (path.empty()) return Invalid("has no path");
    if (path.starts_with("//")) return Invalid("has two slashes, where a path needs one or three");
    if (path.size() >= sizeof(sockaddr_un::sun_path)) {
      return Invalid("has a path of more than %d bytes", sizeof(sockaddr_un::sun_path) - 1);
    }
    if (std::ranges::any_of(path, absl::ascii_iscntrl)) return Invalid("has a control character");
    return Address{.socket_path = std::string(path)};
  }
  for (const std::string_view scheme : {"dns:///", "grpc://"}) {
    if (text.starts_with(scheme)) text.remove_prefix(scheme.size());
  }
  if (text.empty()) return Invalid("is empty");
  if (text.find('/') != std::string_view::npos) return Invalid("is a URL or a path");
  if (IsDigits(text)) return Invalid("has no host");
  if (IsIpv6(text)) return Address{.host = std::string(text)};

  Address address;
  if (const size_t colon = text.rfind(':'); colon != std::string_view::npos && text.back() != ']') {
    const absl::StatusOr<uint64_t> port = ParseUint64("port", text.substr(colon + 1));
    if (!port.ok() || *port > UINT16_MAX) return Invalid("has a port that is not from 0 to 65535");
    address.port = static_cast<uint16_t>(*port);
    text = text.substr(0, colon);
  }
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  address.host = bracketed ? text.substr(1, text.size() - 2) : text;
  if (bracketed ? !IsIpv6(address.host) : !IsHostName(address.host) && address.host != "*") {
    return Invalid("has a malformed host");
  }
  return address;
}

std::string Endpoint::ToString() const {
  if (is_socket()) return "unix:" + socket_path;
  const bool ipv6 = host.find(':') != std::string::npos;
  return (ipv6 ? "[" + host + "]" : host) + ":" + std::to_string(port);
}

bool Endpoint::numeric() const {
  return is_socket() || IsNumeric(AF_INET, host) || IsNumeric(AF_INET6, host);
}

absl::StatusOr<std::vector<Endpoint>> ParseEndpoints(const std::vector<std::string>& servers) {
  constexpr std::string_view kAdvice =
      "write host:port, as in localhost:50051 or [::1]:50051, or unix:PATH";
  std::vector<Endpoint> endpoints;
  for (const std::string& list : servers) {
    for (const std::string_view item : SplitList(list)) {
      if (item.empty()) continue;
      absl::StatusOr<Endpoint> endpoint = ParseServer(item);
      if (!endpoint.ok()) {
        return Invalid("server %s %s; %s", Quote(item), endpoint.status().message(), kAdvice);
      }
      if (std::ranges::count(endpoints, *endpoint) == 0) endpoints.push_back(*std::move(endpoint));
    }
  }
  if (endpoints.empty()) return Invalid("server is empty; %s", kAdvice);
  return endpoints;
}

absl::StatusOr<Endpoint> ParseListenEndpoint(std::string_view flag, std::string_view text) {
  absl::StatusOr<Endpoint> endpoint = ParseListener(text);
  if (endpoint.ok()) return endpoint;
  return Invalid(
      "%s is %s, which %s; give HOST:PORT, such as 127.0.0.1:50051, or 0.0.0.0:50051 for every "
      "interface, or unix:PATH",
      flag, Quote(text), endpoint.status().message());
}

}  // namespace tensorwell::internal

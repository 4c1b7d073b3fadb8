#include "tensorwell/client/internal/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/status.h"

namespace tensorwell::client_internal {
namespace {

constexpr uint16_t kDefaultPort = 50051;

bool IsAddress(int family, const std::string& host) {
  in6_addr address{};
  return inet_pton(family, host.c_str(), &address) == 1;
}

bool IsHostName(std::string_view host) {
  return std::ranges::all_of(host, [](unsigned char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_';
  });
}

absl::StatusOr<Endpoint> ParseEndpoint(const std::string& text) {
  const auto refuse = [&](std::string_view problem) {
    return Invalid("server %s %s; write host:port, as in localhost:50051 or [::1]:50051",
                   Quote(text), problem);
  };
  std::string_view rest = text;
  for (const std::string_view scheme : {"dns:///", "grpc://"}) {
    if (rest.starts_with(scheme)) rest.remove_prefix(scheme.size());
  }
  if (rest.empty()) return refuse("is empty");
  if (rest.find('/') != std::string_view::npos) return refuse("is a URL or a path");
  if (rest.find_first_not_of("0123456789") == std::string_view::npos) return refuse("has no host");

  Endpoint endpoint{.host = std::string(rest), .port = kDefaultPort};
  if (IsAddress(AF_INET6, endpoint.host)) return endpoint;
  if (const size_t colon = rest.rfind(':'); colon != std::string_view::npos && rest.back() != ']') {
    const absl::StatusOr<uint64_t> port = ParseUint64("port", rest.substr(colon + 1));
    if (!port.ok() || *port == 0 || *port > UINT16_MAX) return refuse("has no port in 1..65535");
    endpoint.port = static_cast<uint16_t>(*port);
    rest = rest.substr(0, colon);
  }
  const bool bracketed = rest.starts_with('[') && rest.ends_with(']');
  endpoint.host = bracketed ? rest.substr(1, rest.size() - 2) : rest;
  if (bracketed ? !IsAddress(AF_INET6, endpoint.host) : !IsHostName(endpoint.host)) {
    return refuse("has a malformed host");
  }
  if (endpoint.host.empty()) endpoint.host = "127.0.0.1";
  return endpoint;
}

}  // namespace

std::string Endpoint::ToString() const {
  const bool ipv6 = host.find(':') != std::string::npos;
  return (ipv6 ? "[" + host + "]" : host) + ":" + std::to_string(port);
}

bool Endpoint::numeric() const { return IsAddress(AF_INET, host) || IsAddress(AF_INET6, host); }

absl::StatusOr<std::vector<Endpoint>> ParseEndpoints(const std::vector<std::string>& servers) {
  std::vector<Endpoint> endpoints;
  for (const std::string& list : servers) {
    for (const absl::string_view item : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
      TW_ASSIGN_OR_RETURN(Endpoint endpoint,
                          ParseEndpoint(std::string(absl::StripAsciiWhitespace(item))));
      if (std::ranges::find(endpoints, endpoint) == endpoints.end()) {
        endpoints.push_back(std::move(endpoint));
      }
    }
  }
  if (endpoints.empty()) return Invalid("server is empty; write host:port, as in localhost:50051");
  return endpoints;
}

absl::StatusOr<std::vector<std::string>> ResolveWithSystem(const std::string& host) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
    return absl::UnavailableError(
        absl::StrFormat("the name does not resolve (%s)", gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);

  std::vector<std::string> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, text.data(), text.size(), nullptr, 0,
                    NI_NUMERICHOST) == 0) {
      addresses.emplace_back(text.data());
    }
  }
  return addresses;
}

}  // namespace tensorwell::client_internal

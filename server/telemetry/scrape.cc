#include "tensorwell/server/telemetry/scrape.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "tensorwell/core/base/text.h"

namespace tensorwell::server {
namespace {

// The password of HTTP's basic authentication, or else nothing.
std::string Password(std::string_view request) {
  constexpr std::string_view kName = "authorization:";
  constexpr std::string_view kScheme = "basic ";
  for (size_t end = request.find('\n'); end != std::string_view::npos;) {
    request.remove_prefix(end + 1);
    end = request.find('\n');
    const std::string_view line = request.substr(0, end);
    if (!internal::SameName(line.substr(0, kName.size()), kName)) continue;
    const std::string_view value = internal::Trim(line.substr(kName.size()));
    std::string login;
    if (!internal::SameName(value.substr(0, kScheme.size()), kScheme) ||
        !absl::Base64Unescape(std::string(value.substr(kScheme.size())), &login)) {
      break;
    }
    const size_t colon = login.find(':');
    return colon == std::string::npos ? "" : login.substr(colon + 1);
  }
  return "";
}

std::string HttpResponse(std::string_view status, std::string_view body,
                         std::string_view more = "") {
  return absl::StrFormat(
      "HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
      "Content-Length: %d\r\nConnection: close\r\n%s\r\n%s",
      status, body.size(), more, body);
}

}  // namespace

std::string AnswerScrape(std::string_view request, const Tokens& tokens, const Pages& pages) {
  if (!request.starts_with("GET "))
    return HttpResponse("405 Method Not Allowed", "", "Allow: GET\r\n");
  const std::string_view path = request.substr(4, request.find_first_of(" ?\r\n", 4) - 4);
  if (path == "/healthz") {
    return pages.serving() ? HttpResponse("200 OK", "SERVING\n")
                           : HttpResponse("503 Service Unavailable", "NOT_SERVING\n");
  }
  if (path != "/metrics" && path != "/metrics/")
    return HttpResponse("404 Not Found", "see /metrics or /healthz\n");
  if (!tokens.empty() && tokens.Find(Password(request)) == nullptr) {
    return HttpResponse("401 Unauthorized", "give a token as the password\n",
                        "WWW-Authenticate: Basic realm=\"tensorwell\"\r\n");
  }
  return HttpResponse("200 OK", pages.metrics());
}

}  // namespace tensorwell::server

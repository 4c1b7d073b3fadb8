// The input is a tokens file, and also a request to the metrics port.

#include <sys/socket.h>

#include <array>
#include <string>

#include "tensorwell/server/admission/secrets.h"
#include "tensorwell/server/net/socket.h"
#include "tensorwell/server/telemetry/metrics_port.h"
#include "tensorwell/tests/fuzz/checks.h"

namespace tensorwell::fuzz {
namespace {

// Sends the request to a real metrics port, through a pair of sockets.
std::string Exchange(std::string_view request, const server::Tokens& tokens) {
  const auto port =
      Must(server::MetricsPort::Start({[&](auto password) { return tokens.Allows(password); },
                                       [] { return "the page"; }, [] { return false; }}),
           "the port starts");
  std::array<int, 2> ends{};
  Require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0,
          "there are sockets");
  const server::Descriptor client(ends[0]);
  port->Adopt(ends[1]);
  send(client.get(), request.data(), request.size(), MSG_NOSIGNAL);
  while (port->Serve() == 0) {
  }
  std::array<char, 4096> response{};
  const ssize_t size = recv(client.get(), response.data(), response.size(), 0);
  return {response.data(), size > 0 ? static_cast<size_t>(size) : 0};
}

bool Shows(std::string_view request, const server::Tokens& tokens) {
  const std::string response = Exchange(request, tokens);
  const bool shown = response.ends_with("\r\n\r\nthe page");
  Require(response.starts_with("HTTP/1.1 200 ") == shown, "a status fits its body", response);
  return shown;
}

}  // namespace

void Check(std::string_view input) {
  server::Tokens named;
  if (Accepted(server::ReadNamedTokens("--tokens-file", input, named))) {
    Require(!named.empty(), "a file of tokens never leaves the server open");
    Require(named.Find("") == nullptr && named.FindBearer("Bearer ") == nullptr,
            "an empty token is nobody's");
  }

  const bool shown_to_all = Shows(input, {});
  Require(shown_to_all || input != "GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n",
          "an open server shows the page");
  server::Tokens guard;
  guard.Add("team", "secret");
  Require(!Shows(input, guard) || shown_to_all, "a token only takes access away");
  server::Tokens unguessable;
  unguessable.Add("team", std::string(input) + "!");
  Require(!Shows(input, unguessable), "the page needs the token");
}

}  // namespace tensorwell::fuzz

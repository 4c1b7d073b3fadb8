// The input is a tokens file, and also a request to the metrics port.

#include <string>

#include "tensorwell/server/admission/secrets.h"
#include "tensorwell/server/telemetry/scrape.h"
#include "tensorwell/tests/fuzz/checks.h"

namespace tensorwell::fuzz {
namespace {

bool Shows(std::string_view request, const server::Tokens& tokens) {
  const std::string response =
      server::AnswerScrape(request, tokens, {[] { return "the page"; }, [] { return false; }});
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
  server::Tokens guard;
  guard.Add("team", "secret");
  Require(!Shows(input, guard) || shown_to_all, "a token only takes access away");
  server::Tokens unguessable;
  unguessable.Add("team", std::string(input) + "!");
  Require(!Shows(input, unguessable), "the page needs the token");
}

}  // namespace tensorwell::fuzz

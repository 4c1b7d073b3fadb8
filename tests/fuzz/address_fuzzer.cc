// The input is a list of servers, and also a token file.

#include <algorithm>
#include <string>

#include "tensorwell/core/base/address.h"
#include "tensorwell/core/base/token.h"
#include "tensorwell/tests/fuzz/checks.h"

namespace tensorwell::fuzz {

void Check(std::string_view input) {
  if (const auto endpoints = internal::ParseEndpoints({std::string(input)}); Accepted(endpoints)) {
    for (const internal::Endpoint& endpoint : *endpoints) {
      const std::string printed = endpoint.ToString();
      Require(Must(internal::ParseEndpoints({printed}), "a printed server parses") ==
                  std::vector{endpoint},
              "a printed server reads back the same", printed);
    }
  }
  if (const auto listener = internal::ParseListenEndpoint("--listen", input); Accepted(listener)) {
    Require(Must(internal::ParseListenEndpoint("--listen", listener->ToString()),
                 "a printed listener parses") == *listener,
            "a printed listener reads back the same", listener->ToString());
  }
  if (const auto token = internal::ParseToken("token", input); Accepted(token)) {
    Require(
        !token->empty() && std::ranges::all_of(*token, [](char c) { return c >= ' ' && c <= '~'; }),
        "a token is safe in a header", *token);
  }
}

}  // namespace tensorwell::fuzz

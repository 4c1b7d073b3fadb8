#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "tensorwell/server/admission/secrets.h"

namespace tensorwell::server {

struct Pages {
  std::function<std::string()> metrics;  // If there are tokens, one must be the password.
  std::function<bool()> serving;         // For /healthz, which anyone may ask.
};

// The whole HTTP response to a request's head.
std::string AnswerScrape(std::string_view request, const Tokens& tokens, const Pages& pages);

}  // namespace tensorwell::server

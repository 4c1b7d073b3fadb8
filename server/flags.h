#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "tensorwell/server/server.h"
#include "tensorwell/server/telemetry/log.h"

namespace tensorwell::server {

struct CommandLine {
  ServerOptions options;
  LogLevel log_level = LogLevel::kInfo;
  std::optional<std::string> reply;  // For --help or --version: print this, and do not serve.
};

// A flag that is not given is read from its variable: --max-streams from TENSORWELL_MAX_STREAMS.
// Other variables are ignored.
absl::StatusOr<CommandLine> ParseCommandLine(int argc, const char* const* argv);

}  // namespace tensorwell::server

#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <variant>

// The process's log: one JSON object a line, on standard error. A thread of its own writes it, so a
// pipe that nobody reads costs lines and never holds up a call.
namespace tensorwell::server {

enum class LogLevel { kDebug, kInfo, kWarning, kError, kOff };

struct LogField {
  std::string_view name;
  std::variant<std::string_view, uint64_t, double> value;  // Empty text is left out.
};

// Also takes over gRPC's own log. Until this is called, nothing is logged.
void StartLogging(LogLevel least);

// Writes the lines that are waiting, and drops any that come later.
void StopLogging();

void Log(LogLevel level, std::string_view event, std::initializer_list<LogField> fields = {});

uint64_t DroppedLogLines();

}  // namespace tensorwell::server

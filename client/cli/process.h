#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "tensorwell/core/cancellation.h"

// The command's signals and standard streams.
namespace tensorwell::cli {

// Cancelled by SIGINT, SIGTERM, SIGHUP, SIGQUIT and SIGPIPE. Pass it to all long work and return
// the error, so that destructors remove temporary files. The process then ends by that signal.
const Cancellation* Interruption();

// Called first and last by main.
void InstallSignalHandlers();
void EndBySignalIfInterrupted();

// Writes to standard output, unbuffered. A full disk or a closed pipe is an error.
absl::Status Print(std::string_view text);

// Writes `text` to standard error, in one piece.
void PrintToStandardError(std::string_view text);

// Whether standard error is a terminal on which a line can be redrawn.
bool StandardErrorIsTerminal();

// Returns the cursor to the start of its line, and erases that.
inline constexpr std::string_view kEraseLine = "\r\x1b[K";

// Writes "tensorwell: `message`" and a newline to standard error, over any progress bar.
void Report(std::string_view message);

}  // namespace tensorwell::cli

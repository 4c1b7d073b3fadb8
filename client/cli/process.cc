#include "tensorwell/client/cli/process.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>

#include "tensorwell/core/files/output_file.h"
#include "tensorwell/core/status.h"

namespace tensorwell::cli {
namespace {

// How long work has to notice a signal, in case it is blocked where it cannot.
constexpr unsigned kGraceSeconds = 5;

Cancellation interruption;
std::atomic<int> first_signal = 0;

// Without SA_RESTART, so that a blocked write returns.
void SetHandler(int signal, void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  sigaction(signal, &action, nullptr);
}

void OnSignal(int signal) {
  if (int none = 0; !first_signal.compare_exchange_strong(none, signal)) return;
  const int saved_errno = errno;
  interruption.Cancel();
  SetHandler(SIGALRM, [](int) { EndBySignalIfInterrupted(); });
  alarm(kGraceSeconds);
  errno = saved_errno;
}

// If the caller closed a standard stream, the next file or socket opened would take its number,
// and get its text. So /dev/null takes the number, opened in the opposite direction, and using the
// stream still fails.
void ReserveStandardStreams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

}  // namespace

const Cancellation* Interruption() { return &interruption; }

void InstallSignalHandlers() {
  ReserveStandardStreams();
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE}) {
    // What the caller ignores, as nohup does, stays ignored.
    struct sigaction inherited = {};
    sigaction(signal, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) SetHandler(signal, OnSignal);
  }
  SetHandler(SIGXFSZ, SIG_IGN);  // A file size limit is then an error, like a full disk.
}

void EndBySignalIfInterrupted() {
  const int signal = first_signal;
  if (signal == 0) return;
  SetHandler(signal, SIG_DFL);
  std::raise(signal);
  _exit(128 + signal);  // The signal does not end a container's first process.
}

absl::Status Print(std::string_view text) {
  TW_ASSIGN_OR_RETURN(OutputFile output, OutputFile::Open("-", {.cancellation = Interruption()}));
  TW_RETURN_IF_ERROR(output.Append(std::as_bytes(std::span(text))));
  return output.Commit();
}

void PrintToStandardError(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stderr);
}

bool StandardErrorIsTerminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

void Report(std::string_view message) {
  const std::string_view erase = StandardErrorIsTerminal() ? kEraseLine : "";
  PrintToStandardError(absl::StrFormat("%stensorwell: %s\n", erase, message));
}

}  // namespace tensorwell::cli

#include <pthread.h>
#include <sys/resource.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <thread>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "absl/synchronization/mutex.h"
#include "tensorwell/server/flags.h"
#include "tensorwell/server/server.h"
#include "tensorwell/server/telemetry/log.h"

namespace tensorwell::server {
namespace {

// After the drain, neither a frozen client nor an unread log keeps the process longer than this.
constexpr std::chrono::seconds kExitGrace{1};

void TuneProcess() {
  std::signal(SIGPIPE, SIG_IGN);
  // Debian builds Abseil with this check on, and each of gRPC's locks pays for it.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // Each client may have a connection, and the usual soft limit is below the default --max-streams.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
#ifdef __GLIBC__
  // Fixed thresholds keep scratch memory mapped, and return large parameters to the system.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 8 << 20);
#endif
}

int NextSignal(const sigset_t& signals) {
  int signal = 0;
  sigwait(&signals, &signal);
  return signal;
}

int Report(const absl::Status& status) {
  StopLogging();
  std::cerr << "tensorwell-server: " << status.message() << '\n';
  return absl::IsInvalidArgument(status) ? 2 : 1;
}

int Serve(const CommandLine& line) {
  // Blocked before any thread starts, so that only sigwait sees them.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  TuneProcess();

  StartLogging(line.log_level);
  if (line.options.secrets.token) {
    Log(LogLevel::kWarning, "no_token",
        {{"message", "TENSORWELL_TOKEN is the token, and cannot be rotated; prefer --token-file"}});
  }
  absl::StatusOr<std::unique_ptr<Server>> server = Server::Start(line.options);
  if (!server.ok()) return Report(server.status());
  for (const std::string& address : (*server)->addresses()) {
    std::cout << "listening on " << address << '\n';
  }
  std::cout << std::flush;

  while (NextSignal(signals) == SIGHUP) (*server)->Reload();
  std::thread([signals] {
    // A second Ctrl-C exits at once. A second SIGTERM does not, because supervisors repeat it.
    while (NextSignal(signals) != SIGINT) {
    }
    std::_Exit(128 + SIGINT);
  }).detach();
  (*server)->Drain();

  static std::atomic<bool> closed = false;
  std::thread([] {
    std::this_thread::sleep_for(kExitGrace);
    if (!closed) std::_Exit(0);
  }).detach();
  server->reset();
  StopLogging();
  closed = true;
  return 0;
}

}  // namespace
}  // namespace tensorwell::server

int main(int argc, char** argv) {
  const auto line = tensorwell::server::ParseCommandLine(argc, argv);
  if (!line.ok()) return tensorwell::server::Report(line.status());
  if (!line->reply) return tensorwell::server::Serve(*line);
  std::cout << *line->reply;
  return 0;
}

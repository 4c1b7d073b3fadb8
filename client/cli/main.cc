#include <cstdlib>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "tensorwell/client/cli/command.h"
#include "tensorwell/client/cli/process.h"
#include "tensorwell/core/cancellation_scope.h"

namespace tensorwell::cli {
namespace {

// Settings for the whole process, which is why the library leaves them alone.
void TuneProcess() {
  // gRPC's own log repeats, for every retry, what our errors say once.
  setenv("GRPC_VERBOSITY", "NONE", /*overwrite=*/0);
#ifdef __GLIBC__
  // By default, every receive buffer goes back to the kernel, and costs page faults to get again.
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
#endif
}

Command RootCommand() {
  return {
      .name = "tensorwell",
      .summary = "Deterministic random tensors: the same bytes on every machine.",
      .footer =
          "Examples:\n"
          "  tensorwell gen --shape 3,4 --dist normal --seed 42\n"
          "  tensorwell gen --recipe 'bfloat16[4096,4096] normal(0,0.02)' -o w.safetensors\n"
          "  tensorwell verify w.safetensors\n"
          "\n"
          "Run 'tensorwell COMMAND --help' for a command's flags.\n"
          "Exit status: 0 done, 1 failed or differs, 2 bad usage or spec.",
      .subcommands = {GenCommand(), DigestCommand(), VerifyCommand(), StatsCommand(),
                      DatasetCommand(), ShuffleCommand(), HealthCommand(), InfoCommand()},
  };
}

}  // namespace
}  // namespace tensorwell::cli

int main(int argc, char** argv) {
  namespace cli = tensorwell::cli;
  cli::TuneProcess();
  cli::InstallSignalHandlers();
  const tensorwell::CancellationScope scope(cli::Interruption());
  const int exit_status = cli::RunCommandLine(cli::RootCommand(), argc, argv);
  cli::EndBySignalIfInterrupted();
  return exit_status;
}

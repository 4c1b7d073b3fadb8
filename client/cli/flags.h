#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/client/cli/command.h"
#include "tensorwell/client/client.h"
#include "tensorwell/core/recipe.h"

// Flags that several subcommands share, each list beside the function that reads it.
namespace tensorwell::cli {

// --recipe, --dtype, --shape, --dist, --seed, --stream, --name, --offset, --engine and --profile.
std::vector<Flag> SpecFlags();

// `base`, overridden by --recipe, overridden by the other flags. Without a base, a shape must be
// given. `@file.npy` parameters are read.
absl::StatusOr<Spec> SpecFromFlags(const Arguments& arguments, std::optional<Spec> base = {});

// Lists the dtypes, distributions and profiles, for a command's footer.
std::string SpecHelp();

// --threads and --chunk-bytes.
std::vector<Flag> WorkFlags();

// Those two, with Interruption() as the cancellation.
absl::StatusOr<ReadOptions> ReadOptionsFromFlags(const Arguments& arguments);

// --server, and the flags for TLS, the token and timeouts.
std::vector<Flag> ServerFlags();

// Remote with --server, and otherwise in-process. Reads ServerFlags() and WorkFlags().
absl::StatusOr<std::unique_ptr<Client>> ClientFromFlags(const Arguments& arguments);

}  // namespace tensorwell::cli

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/client/cli/command.h"
#include "tensorwell/client/client.h"
#include "tensorwell/core/files/output_file.h"
#include "tensorwell/core/recipe.h"

// Flags that several subcommands share, each list beside the function that reads it.
namespace tensorwell::cli {

// --recipe, --dtype, --shape, --dist, --seed, --stream, --name, --offset, --engine and --profile.
std::vector<Flag> SpecFlags();

// The parts of a spec that those flags give. Reading them may consume standard input, so a command
// reads them once and keeps this.
struct GivenSpec {
  std::optional<SpecFields> recipe;
  SpecFields flags;

  // Applies --recipe to `base`, and then the other flags. Without a base, a shape must be
  // given.
  absl::StatusOr<Spec> Over(std::optional<Spec> base) const;
};

// Reads the flags, and prints any warnings.
absl::StatusOr<GivenSpec> ReadSpecFlags(const Arguments& arguments);

// Sets the field `key` from the flag of that name, if it is given, and reports any warning.
absl::Status SetFromFlag(const Arguments& arguments, const std::string& key, SpecFields& fields);

// --slice, and the window that it names in a tensor of this shape. `fallback` is the slice to use
// if the flag is absent.
Flag SliceFlag();
absl::StatusOr<Window> WindowFromFlags(const Arguments& arguments, const Shape& shape,
                                       const std::string& fallback = {});

// Checks the spec and --slice, and opens that window.
absl::StatusOr<Reader> ReaderFromFlags(const Arguments& arguments);

// The request for all that `reader` covers.
Request RequestFor(const Reader& reader);

// Lists the dtypes, distributions and profiles, for a command's footer.
std::string SpecHelp();

// --threads and --chunk-bytes.
std::vector<Flag> ReadOptionFlags();

// Reads those two flags. The cancellation is Interruption().
absl::StatusOr<ReadOptions> ReadOptionsFromFlags(const Arguments& arguments);

// --in-place, and the options for a file that the command writes.
Flag InPlaceFlag();
OutputOptions OutputOptionsFromFlags(const Arguments& arguments);

// --server, and the flags for TLS, the token and timeouts.
std::vector<Flag> ServerFlags();

// The servers that --server names, or else `fallback`.
absl::StatusOr<std::unique_ptr<Client>> RemoteClientFromFlags(const Arguments& arguments,
                                                              const std::string& fallback = {});

// Remote with --server, and otherwise in-process. Reads ServerFlags() and ReadOptionFlags().
absl::StatusOr<std::unique_ptr<Client>> ClientFromFlags(const Arguments& arguments);

}  // namespace tensorwell::cli

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

// A subcommand is declared as data, so that only parser.cc includes the flag library.
namespace tensorwell::cli {

struct Flag {
  // "--shape", or "-o,--output". Without dashes, as in "FILE", a positional argument.
  std::string names;
  std::string value_name;  // For help: "N". Empty for a switch, and for a positional argument.
  std::string help;
  std::string group = "Options";  // Its heading in the help.
  bool required = false;
  bool repeated = false;  // Otherwise a second use is an error.
};

// The text that the user gave for each flag, by its last name: "--output", "FILE".
class Arguments {
 public:
  void Add(std::string name, std::vector<std::string> values);

  bool Has(std::string_view name) const;
  std::optional<std::string> Get(std::string_view name) const;
  std::vector<std::string> GetAll(std::string_view name) const;

  // These parse with core's parsers, whose errors name the flag. `fallback` is for an absent flag.
  absl::StatusOr<uint64_t> GetUint64(std::string_view name, uint64_t fallback) const;
  absl::StatusOr<uint64_t> GetByteCount(std::string_view name, uint64_t fallback) const;

 private:
  std::map<std::string, std::vector<std::string>, std::less<>> values_;
};

struct Command {
  std::string name;
  std::string summary;  // One line.
  std::vector<Flag> flags = {};
  std::string footer = {};  // Examples and notes for the end of the help.
  // The advice in the error for a word that belongs to no flag.
  std::string extra_word_advice = "quote values that have spaces";
  // An error's message goes to standard error, and its code gives the exit status: 2 for
  // INVALID_ARGUMENT, OUT_OF_RANGE and UNIMPLEMENTED, and 1 for the rest. Report "differs" as
  // DATA_LOSS. Empty for a command that only holds subcommands.
  std::function<absl::Status(const Arguments&)> run = {};
  std::vector<Command> subcommands = {};
};

// ConcatFlags({{output}, SpecFlags(), SourceFlags()}).
std::vector<Flag> ConcatFlags(const std::vector<std::vector<Flag>>& lists);

// Parses the command line, runs the command that it names, and reports any error. Returns the
// exit status.
int RunCommandLine(const Command& root, int argc, const char* const* argv);

// The subcommands, which main.cc lists.
Command GenCommand();
Command DigestCommand();
Command VerifyCommand();
Command StatsCommand();
Command DatasetCommand();
Command DatasetStatusCommand();  // Under `dataset`.
Command ShuffleCommand();
Command HealthCommand();
Command InfoCommand();

}  // namespace tensorwell::cli

// Turns Commands into a CLI11 parser. Every value stays text: core parses numbers, as CLI11 would
// read 010 as eight and -1 as 2^64 - 1.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <new>

#include "tensorwell/client/cli/command.h"
#include "tensorwell/client/cli/process.h"
#include "tensorwell/core/internal/text.h"
#include "tensorwell/core/machine.h"
#include "tensorwell/core/status.h"

namespace tensorwell::cli {
namespace {

constexpr size_t kHelpColumn = 30;

bool IsPositional(const Flag& flag) { return !flag.names.starts_with('-'); }

// "--output" for "-o,--output".
std::string LastName(const Flag& flag) { return flag.names.substr(flag.names.rfind(',') + 1); }

void Declare(const Command& command, CLI::App& app) {
  app.footer(command.footer);
  app.get_formatter()->column_width(kHelpColumn);
  app.allow_extras();  // Refused later, in our own words.
  for (const Flag& flag : command.flags) {
    const std::string& help = flag.help;
    CLI::Option* option = nullptr;
    if (flag.value_name.empty() && !IsPositional(flag)) {
      option = app.add_flag(flag.names, help)->disable_flag_override();
    } else {
      option = app.add_option(flag.names)->description(help)->type_name(flag.value_name);
      option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
      if (flag.repeated && IsPositional(flag)) option->expected(1, -1)->allow_extra_args();
    }
    option->group(flag.group)->required(flag.required);
  }
  app.require_subcommand(0, 1);
  for (const Command& subcommand : command.subcommands) {
    Declare(subcommand,
            *app.add_subcommand(subcommand.name, subcommand.summary)->group("Commands"));
  }
}

// The words in the reverse order that CLI11 wants.
std::vector<std::string> Words(int argc, const char* const* argv) {
  std::vector<std::string> words;
  bool flags_ended = false;
  for (int i = 1; i < argc; ++i) {
    const std::string word = argv[i];
    flags_ended |= word == "--";
    if (!flags_ended && word.starts_with("--") && word.find('=') == word.size() - 1) {
      // CLI11 would take the next word as the value of `--name=`.
      words.push_back(word.substr(0, word.size() - 1));
      words.emplace_back();
    } else {
      words.push_back(word);
    }
  }
  if (!words.empty() && words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  std::ranges::reverse(words);
  return words;
}

absl::StatusOr<Arguments> Collect(const Command& command, const CLI::App& app) {
  Arguments arguments;
  for (const Flag& flag : command.flags) {
    const std::string name = LastName(flag);
    const std::vector<std::string>& values = app.get_option(name)->results();
    if (values.size() > 1 && !flag.repeated && !flag.value_name.empty()) {
      return Invalid("%s is given as %s and as %s; give it once", name, Quote(values[0]),
                     Quote(values[1]));
    }
    if (!values.empty()) arguments.Add(name, values);
  }
  return arguments;
}

// `path` is how the user called `command`: "tensorwell gen".
absl::Status Run(const Command& command, const CLI::App& app, const std::string& path) {
  const std::string names = internal::JoinNames(command.subcommands, &Command::name);
  for (const std::string& extra : app.remaining()) {
    if (extra == "--") continue;
    if (extra.starts_with('-')) {
      return Invalid("%s has no flag %s; see '%s --help'", path, Quote(extra), path);
    }
    if (!command.run) return Invalid("%s is not a command; use one of %s", Quote(extra), names);
    return Invalid("%s belongs to no flag; quote values that have spaces, or see '%s --help'",
                   Quote(extra), path);
  }
  for (const Command& subcommand : command.subcommands) {
    const CLI::App& child = *app.get_subcommand(subcommand.name);
    if (child.parsed()) return Run(subcommand, child, path + " " + subcommand.name);
  }
  if (!command.run) {
    PrintToStandardError(app.help());
    return Invalid("a command is missing; use one of %s", names);
  }
  TW_ASSIGN_OR_RETURN(const Arguments arguments, Collect(command, app));
  return command.run(arguments);
}

absl::Status ParseAndRun(const Command& root, int argc, const char* const* argv) {
  CLI::App app(root.summary, root.name);
  app.set_version_flag("--version", root.name + " " + std::string(LibraryVersion()));
  Declare(root, app);
  try {
    app.parse(Words(argc, argv));
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text, text);
    return Print(text.str());
  } catch (const CLI::ParseError& error) {
    std::string path = root.name;
    for (const CLI::App* level = &app; !level->get_subcommands().empty();) {
      level = level->get_subcommands().front();
      path += " " + level->get_name();
    }
    return Invalid("%s; see '%s --help'", error.what(), path);
  }
  return Run(root, app, root.name);
}

int ExitStatusFor(const absl::Status& status) {
  if (status.ok()) return 0;
  const bool bad_input = absl::IsInvalidArgument(status) || absl::IsOutOfRange(status) ||
                         absl::IsUnimplemented(status);
  return bad_input ? 2 : 1;
}

}  // namespace

int RunCommandLine(const Command& root, int argc, const char* const* argv) {
  absl::Status status;
  try {
    status = ParseAndRun(root, argc, argv);
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("out of memory");
  }
  // The signal is about to say why the command ended.
  if (!status.ok() && !IsCancelled(Interruption())) Report(std::string(status.message()));
  return ExitStatusFor(status);
}

}  // namespace tensorwell::cli

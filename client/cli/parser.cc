// Turns Commands into a CLI11 parser. Every value stays text: core parses numbers, as CLI11 would
// read 010 as eight and -1 as 2^64 - 1.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <new>
#include <span>

#include "absl/strings/str_split.h"
#include "tensorwell/client/cli/command.h"
#include "tensorwell/client/cli/process.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/version.h"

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
std::vector<std::string> WordsForCli11(int argc, const char* const* argv) {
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

const Flag* FindFlag(const Command& command, const std::string& word) {
  for (const Flag& flag : command.flags) {
    const std::vector<std::string> names = absl::StrSplit(flag.names, ',');
    if (!IsPositional(flag) && std::ranges::find(names, word) != names.end()) return &flag;
  }
  return nullptr;
}

// With $NAME empty, `--name $NAME --seed=1` has the name "--seed=1". That is valid, but rarely
// meant.
void WarnOfFlagsTakenAsValues(const Command& command, std::span<const char* const> words) {
  for (size_t i = 0; i + 1 < words.size() && std::string_view(words[i]) != "--"; ++i) {
    const Flag* flag = FindFlag(command, words[i]);
    if (flag == nullptr || flag->value_name.empty()) continue;
    const std::string value = words[++i];
    if (FindFlag(command, value.substr(0, value.find('='))) == nullptr) continue;
    Report(absl::StrFormat("warning: %s takes the flag %s as its value; is its own value missing?",
                           LastName(*flag), Quote(value)));
  }
}

// `path` is how the user called `command`: "tensorwell gen".
absl::Status Run(const Command& command, const CLI::App& app, const std::string& path,
                 std::span<const char* const> words) {
  WarnOfFlagsTakenAsValues(command, words);
  const std::string names = internal::JoinNames(command.subcommands, &Command::name);
  for (const std::string& extra : app.remaining()) {
    if (extra == "--") continue;
    if (extra.starts_with('-')) {
      return Invalid("%s has no flag %s; see '%s --help'", path, Quote(extra), path);
    }
    if (!command.run) return Invalid("%s is not a command; use one of %s", Quote(extra), names);
    return Invalid("%s belongs to no flag; %s, or see '%s --help'", Quote(extra),
                   command.extra_word_advice, path);
  }
  for (const Command& subcommand : command.subcommands) {
    const CLI::App& child = *app.get_subcommand(subcommand.name);
    if (child.parsed()) return Run(subcommand, child, path + " " + subcommand.name, words);
  }
  if (!command.run) {
    PrintToStandardError(app.help());
    return Invalid("a command is missing; use one of %s", names);
  }
  TW_ASSIGN_OR_RETURN(const Arguments arguments, Collect(command, app));
  return command.run(arguments);
}

// CLI11 says "--seed: 1 required N missing".
std::string RewordCli11Error(const std::string& message) {
  const size_t end = message.find(": 1 required ");
  return end == std::string::npos ? message : message.substr(0, end) + " needs a value";
}

// Newer releases of CLI11 would rewrap a footer, and lose the indentation of its lists.
void KeepFootersAsWritten(auto& formatter) {
  if constexpr (requires { formatter.enable_footer_formatting(false); }) {
    formatter.enable_footer_formatting(false);
  }
}

absl::Status ParseAndRun(const Command& root, int argc, const char* const* argv) {
  CLI::App app(root.summary, root.name);
  KeepFootersAsWritten(*app.get_formatter());
  app.set_version_flag("--version", root.name + " " + std::string(LibraryVersion()));
  Declare(root, app);
  try {
    app.parse(WordsForCli11(argc, argv));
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
    return Invalid("%s; see '%s --help'", RewordCli11Error(error.what()), path);
  }
  return Run(root, app, root.name, std::span(argv, argc));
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
  // An interrupted command ends by its signal, and prints no error.
  if (!status.ok() && !IsCancelled(Interruption())) Report(std::string(status.message()));
  return ExitStatusFor(status);
}

}  // namespace tensorwell::cli

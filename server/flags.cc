#include "tensorwell/server/flags.h"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/time/time.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/version.h"

namespace tensorwell::server {
namespace {

// How to read a flag's text into its setting. `source` is the flag or the variable, for messages.
struct Setting {
  std::string type;
  std::string default_text;
  std::function<absl::Status(std::string_view source, const std::string& text)> read;
  // An empty variable usually means "unset", but it must not switch a safeguard off.
  bool reads_empty_variable = false;
  bool is_list = false;  // Repeats are joined with commas. Otherwise the last one wins.
};

template <class Integer>
Setting Count(Integer& value, uint64_t least, uint64_t greatest) {
  return {"N", std::to_string(value), [=, &value](auto source, auto& text) -> absl::Status {
            const absl::StatusOr<uint64_t> count = ParseUint64(source, text);
            if (!count.ok() || *count < least || *count > greatest) {
              return Invalid("%s is %s; give a whole number from %d to %d", source, Quote(text),
                             least, greatest);
            }
            value = static_cast<Integer>(*count);
            return absl::OkStatus();
          }};
}

Setting Bytes(uint64_t& value, uint64_t least, uint64_t greatest) {
  return {"SIZE", FormatByteCount(value), [=, &value](auto source, auto& text) -> absl::Status {
            TW_ASSIGN_OR_RETURN(value, ParseByteCount(source, text));
            if (value >= least && value <= greatest) return absl::OkStatus();
            return Invalid("%s is %s; give a size from %s to %s", source, Quote(text),
                           FormatByteCount(least), FormatByteCount(greatest));
          }};
}

std::string FormatTime(const std::optional<Duration>& time) {
  return time ? absl::FormatDuration(absl::FromChrono(*time)) : "";
}

template <class MaybeDuration>
Setting Time(MaybeDuration& value, absl::Duration least) {
  return {"TIME", FormatTime(value), [=, &value](auto source, auto& text) -> absl::Status {
            constexpr absl::Duration kGreatest = absl::Hours(240);  // gRPC takes 31 bits of ms.
            absl::Duration time;
            if ((absl::ParseDuration(text, &time) || absl::ParseDuration(text + "s", &time)) &&
                time >= least && time <= kGreatest) {
              value = absl::ToChronoMilliseconds(time);
              return absl::OkStatus();
            }
            return Invalid("%s is %s; give a time from %s to %s, such as 10, 500ms or 2m", source,
                           Quote(text), absl::FormatDuration(least),
                           absl::FormatDuration(kGreatest));
          }};
}

template <class Text>
std::function<absl::Status(std::string_view, const std::string&)> Assign(Text& value) {
  return [&value](std::string_view, const std::string& text) {
    value = text;
    return absl::OkStatus();
  };
}

Setting SecretFile(std::optional<std::string>& path) { return {"FILE", "", Assign(path), true}; }

Setting Level(LogLevel& level) {
  return {"LEVEL", "info", [&level](auto source, auto& text) -> absl::Status {
            static constexpr std::array<std::string_view, 5> kNames = {"debug", "info", "warning",
                                                                       "error", "off"};
            const std::string name = absl::AsciiStrToLower(text);
            const auto* found = std::ranges::find(kNames, name == "warn" ? "warning" : name);
            if (found == kNames.end()) {
              return Invalid("%s is %s; use one of %s", source, Quote(text),
                             internal::JoinNames(kNames, std::identity()));
            }
            level = static_cast<LogLevel>(found - kNames.begin());
            return absl::OkStatus();
          }};
}

struct Flag {
  std::string name;
  Setting setting;
  std::string help;
  std::string text = {};
};

std::vector<Flag> DeclareFlags(CommandLine& line) {
  ServerOptions& options = line.options;
  Limits& limits = options.limits;
  const absl::Duration instant = absl::Milliseconds(1);
  return {
      {"--listen",
       {.type = "ADDRESS",
        .default_text = options.listen,
        .read = Assign(options.listen),
        .is_list = true},
       "HOST:PORT or unix:PATH, or several; port 0 picks a free one"},
      {"--threads", Count(options.threads, 0, 4096), "Generating threads; 0 is one for each CPU"},
      {"--memory-budget",
       Bytes(limits.memory_budget, 2 * kReservedBlocks * kSmallBlockBytes, uint64_t{1} << 50),
       "For chunk buffers and parameter tensors, over all calls"},
      {"--max-connections", Count(limits.max_connections, 0, 1 << 24),
       "Connections at once; 0 is 4096, or what the limit on open files allows"},
      {"--max-streams", Count(limits.max_streams, 1, 1 << 24), "Tensor and digest calls at once"},
      {"--max-heavy-streams", Count(limits.max_heavy_streams, 1, 1 << 16),
       "Calls at once with a long step that cannot be split"},
      {"--max-request-bytes", Bytes(limits.max_request_bytes, 1, uint64_t{1} << 30),
       "The size of one request"},
      {"--max-work", Count(limits.max_work, 1, UINT64_MAX),
       "The work of one call; a plain 32-bit word is 1"},
      {"--stall-timeout", Time(limits.stall_timeout, instant), "Evict a stream unread this long"},
      {"--drain-delay", Time(options.drain_delay, absl::ZeroDuration()),
       "After SIGTERM, report NOT_SERVING but take new calls this long"},
      {"--drain-timeout", Time(limits.drain_timeout, absl::ZeroDuration()),
       "Let calls go on this long after SIGTERM and --drain-delay"},
      {"--keepalive-time", Time(options.keepalive_time, instant), "Ping a client silent this long"},
      {"--keepalive-timeout", Time(options.keepalive_timeout, instant),
       "Drop a client whose answer takes this long"},
      {"--tls-cert", SecretFile(options.secrets.tls_cert),
       "Serve TLS with this PEM certificate chain"},
      {"--tls-key", SecretFile(options.secrets.tls_key), "The certificate's PEM private key"},
      {"--tls-client-ca", SecretFile(options.secrets.tls_client_ca),
       "Require a client certificate from these PEM authorities"},
      {"--token-file", SecretFile(options.secrets.token_file),
       "Require this bearer token for all but health checks"},
      {"--tokens-file", SecretFile(options.secrets.tokens_file),
       "Require one of these bearer tokens: lines of NAME TOKEN"},
      {"--metrics-listen",
       {"HOST:PORT", "", Assign(options.metrics_listen)},
       "Serve Prometheus metrics at /metrics, and health at /healthz"},
      {"--log-level", Level(line.log_level), "debug, info, warning, error or off"},
  };
}

std::string VariableFor(const std::string& flag) {
  std::string name = "TENSORWELL_" + absl::AsciiStrToUpper(flag.substr(2));
  std::ranges::replace(name, '-', '_');
  return name;
}

}  // namespace

absl::StatusOr<CommandLine> ParseCommandLine(int argc, const char* const* argv) {
  CommandLine line;
  std::vector<Flag> flags = DeclareFlags(line);
  CLI::App app("Serves deterministic random tensors over gRPC.", "tensorwell-server");
  app.footer(
      "Each flag is also a variable: --max-streams is TENSORWELL_MAX_STREAMS.\n"
      "With no file of tokens, TENSORWELL_TOKEN is the token, if it is set.");
  app.get_formatter()->column_width(38);
  app.set_version_flag("--version", absl::StrFormat("tensorwell-server %s\n", LibraryVersion()));
  for (Flag& flag : flags) {
    CLI::Option* option = app.add_option(flag.name, flag.text, flag.help)
                              ->type_name(flag.setting.type)
                              ->default_str(flag.setting.default_text);
    flag.setting.is_list ? option->join(',') : option->take_last();
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return CommandLine{.options = {}, .reply = app.help()};
  } catch (const CLI::CallForVersion& version) {
    return CommandLine{.options = {}, .reply = version.what()};
  } catch (const CLI::ParseError& error) {
    return Invalid("%s; see --help", error.what());
  }

  for (const Flag& flag : flags) {
    const std::string variable = VariableFor(flag.name);
    const char* inherited = std::getenv(variable.c_str());
    if (app.count(flag.name) > 0) {
      TW_RETURN_IF_ERROR(flag.setting.read(flag.name, flag.text));
    } else if (inherited != nullptr && (*inherited != '\0' || flag.setting.reads_empty_variable)) {
      TW_RETURN_IF_ERROR(flag.setting.read(variable, inherited));
    }
  }
  if (const char* token = std::getenv("TENSORWELL_TOKEN");
      token != nullptr && !line.options.secrets.token_file && !line.options.secrets.tokens_file) {
    line.options.secrets.token = token;
  }
  return line;
}

}  // namespace tensorwell::server

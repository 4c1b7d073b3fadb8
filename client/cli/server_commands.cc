// `health` and `info`.

#include <algorithm>

#include "absl/strings/str_join.h"
#include "tensorwell/client/cli/flags.h"
#include "tensorwell/client/cli/process.h"
#include "tensorwell/core/status.h"

namespace tensorwell::cli {
namespace {

constexpr const char* kDefaultServer = "127.0.0.1:50051";

absl::Status Health(const Arguments& arguments) {
  TW_ASSIGN_OR_RETURN(const std::unique_ptr<Client> client,
                      RemoteClientFromFlags(arguments, kDefaultServer));
  // Any failure must exit with 1, because Docker reserves status 2 in health checks.
  if (const absl::Status health = client->CheckHealth({.cancellation = Interruption()});
      !health.ok()) {
    return absl::UnavailableError(health.message());
  }
  return Print("SERVING\n");
}

std::string FormatInfo(const ServerInfo& info) {
  std::string text;
  const auto add = [&](std::string_view key, const std::string& value) {
    const bool plain = std::ranges::all_of(value, [](char c) { return c >= ' ' && c <= '~'; });
    if (!value.empty()) absl::StrAppendFormat(&text, "%s: %s\n", key, plain ? value : Quote(value));
  };
  add("server", info.address);
  add("version", info.version);
  add("stream_versions", absl::StrJoin(info.stream_versions, ", "));
  add("vector_target", info.vector_target);
  add("thread_count", std::to_string(info.thread_count));
  add("grpc_version", info.grpc_version);
  for (const auto& [name, value] : info.limits) add(name, value.ToString());
  return text;
}

absl::Status Info(const Arguments& arguments) {
  TW_ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, ClientFromFlags(arguments));
  TW_ASSIGN_OR_RETURN(const std::vector<ServerInfo> infos,
                      client->GetInfo({.cancellation = Interruption()}));
  std::string text;
  for (const ServerInfo& info : infos) text += (text.empty() ? "" : "\n") + FormatInfo(info);
  return Print(text);
}

}  // namespace

Command HealthCommand() {
  return {
      .name = "health",
      .summary = "Exit with 0 if every server is serving, and with 1 if not",
      .flags = ServerFlags(),
      .footer = absl::StrFormat("The default server is %s. It asks once, and needs no token.",
                                kDefaultServer),
      .extra_word_advice = "put --server before an address",
      .run = Health,
  };
}

Command InfoCommand() {
  return {
      .name = "info",
      .summary = "Print the versions and limits of servers, or of this build",
      .flags = ServerFlags(),
      .extra_word_advice = "put --server before an address",
      .run = Info,
  };
}

}  // namespace tensorwell::cli

// The flags that say where a tensor is made, and how it is written.

#include <utility>

#include "absl/time/time.h"
#include "tensorwell/client/cli/flags.h"
#include "tensorwell/client/cli/process.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/credentials.h"

namespace tensorwell::cli {
namespace {

constexpr uint64_t kMaxThreads = 4096;
// Larger chunks are no faster, and several are in memory at once.
constexpr uint64_t kMaxChunkBytes = uint64_t{16} << 20;

// A credential, and how messages name it. Both are empty if the flag is absent.
struct CredentialFile {
  std::string name;
  std::string text;
};

absl::StatusOr<CredentialFile> ReadFlagFile(const Arguments& arguments, const std::string& flag) {
  const std::optional<std::string> path = arguments.Get(flag);
  if (!path) return CredentialFile{};
  absl::StatusOr<std::string> text = ReadWholeFile(*path, kMaxPemBytes);
  if (!text.ok()) return Invalid("%s: %s", flag, text.status().message());
  return CredentialFile{flag + " " + Quote(*path), *std::move(text)};
}

absl::StatusOr<std::optional<TlsOptions>> TlsFromFlags(const Arguments& arguments) {
  if (arguments.Has("--tls-cert") != arguments.Has("--tls-key")) {
    return Invalid("--tls-cert and --tls-key go together; give both");
  }
  TW_ASSIGN_OR_RETURN(const CredentialFile roots, ReadFlagFile(arguments, "--tls-ca"));
  TW_ASSIGN_OR_RETURN(const CredentialFile chain, ReadFlagFile(arguments, "--tls-cert"));
  TW_ASSIGN_OR_RETURN(const CredentialFile key, ReadFlagFile(arguments, "--tls-key"));
  if (!roots.name.empty()) TW_RETURN_IF_ERROR(CheckCertificates(roots.name, roots.text));
  if (!chain.name.empty()) {
    TW_RETURN_IF_ERROR(CheckIdentity(chain.name, chain.text, key.name, key.text));
  }
  const std::optional<std::string> server_name = arguments.Get("--tls-server-name");
  if (!arguments.Has("--tls") && roots.name.empty() && chain.name.empty() && !server_name) {
    return std::nullopt;
  }
  return TlsOptions{roots.text, chain.text, key.text, server_name.value_or("")};
}

absl::StatusOr<std::string> TokenFromFlags(const Arguments& arguments) {
  TW_ASSIGN_OR_RETURN(const CredentialFile file, ReadFlagFile(arguments, "--token-file"));
  if (file.name.empty()) return std::string();
  return ReadToken(file.name, file.text);
}

absl::Status ReadTime(const Arguments& arguments, const std::string& flag, absl::Duration least,
                      std::chrono::milliseconds& time) {
  const std::optional<std::string> text = arguments.Get(flag);
  if (!text) return absl::OkStatus();
  absl::Duration parsed;
  const bool valid =
      absl::ParseDuration(*text, &parsed) || absl::ParseDuration(*text + "s", &parsed);
  if (!valid || parsed < least || parsed > absl::Hours(24 * 365)) {
    return Invalid("%s is %s; give a time from %s to a year, as in 10, 500ms or 2m", flag,
                   Quote(*text), absl::FormatDuration(least));
  }
  time = absl::ToChronoMilliseconds(parsed);
  return absl::OkStatus();
}

absl::StatusOr<RetryOptions> RetryFromFlags(const Arguments& arguments) {
  RetryOptions retry;
  TW_RETURN_IF_ERROR(ReadTime(arguments, "--connect-timeout", {}, retry.connect_timeout));
  TW_RETURN_IF_ERROR(ReadTime(arguments, "--retry-timeout", {}, retry.retry_timeout));
  TW_RETURN_IF_ERROR(
      ReadTime(arguments, "--silence-timeout", absl::Milliseconds(1), retry.silence_timeout));
  if (arguments.Get("--timeout").value_or("inf") != "inf") {
    TW_RETURN_IF_ERROR(
        ReadTime(arguments, "--timeout", absl::Milliseconds(1), retry.timeout.emplace()));
  }
  return retry;
}

}  // namespace

std::vector<Flag> ReadOptionFlags() {
  const std::string group = "Speed (never changes the bytes)";
  return {{"--threads", "N", "Threads for in-process work (default: one for each CPU)", group},
          {"--chunk-bytes", "SIZE", "The most that moves at once (default 1MiB)", group}};
}

absl::StatusOr<ReadOptions> ReadOptionsFromFlags(const Arguments& arguments) {
  const absl::StatusOr<uint64_t> threads = arguments.GetUint64("--threads", 0);
  if (!threads.ok() || *threads > kMaxThreads) {
    return Invalid("--threads is %s; give 1 to %d, or 0 for one for each CPU",
                   Quote(arguments.Get("--threads").value_or("")), kMaxThreads);
  }
  TW_ASSIGN_OR_RETURN(const uint64_t chunk_bytes,
                      arguments.GetByteCount("--chunk-bytes", kDefaultChunkBytes));
  return ReadOptions{.threads = static_cast<int>(*threads),
                     .chunk_bytes = std::min(chunk_bytes, kMaxChunkBytes),
                     .cancellation = Interruption()};
}

Flag InPlaceFlag() {
  return {"--in-place", "", "Write straight to the name, for a mount that cannot rename"};
}

OutputOptions OutputOptionsFromFlags(const Arguments& arguments) {
  return {.cancellation = Interruption(), .in_place = arguments.Has("--in-place")};
}

std::vector<Flag> ServerFlags() {
  const std::string group = "Servers";
  return {
      {"--server", "HOST:PORT", "A server, or unix:PATH; several with commas", group, false, true},
      {"--tls", "", "Use TLS; the other --tls flags imply it", group},
      {"--tls-ca", "FILE", "The authorities to trust (default: the system's)", group},
      {"--tls-cert", "FILE", "This client's certificate, for mutual TLS", group},
      {"--tls-key", "FILE", "Its private key", group},
      {"--tls-server-name", "NAME", "The name that servers must prove (default: their host)",
       group},
      {"--token-file", "FILE", "A file that holds the bearer token", group},
      {"--timeout", "TIME", "How long a whole read may take (default: no bound)", group},
      {"--connect-timeout", "TIME", "How long to try a server never reached (default 3s)", group},
      {"--retry-timeout", "TIME", "How long to retry without progress (default 30s)", group},
      {"--silence-timeout", "TIME", "How long a server may answer nothing (default 5s)", group},
  };
}

absl::StatusOr<std::unique_ptr<Client>> RemoteClientFromFlags(const Arguments& arguments,
                                                              const std::string& fallback) {
  RemoteOptions options{.servers = arguments.GetAll("--server")};
  if (options.servers.empty()) options.servers = {fallback};
  TW_ASSIGN_OR_RETURN(options.tls, TlsFromFlags(arguments));
  TW_ASSIGN_OR_RETURN(options.token, TokenFromFlags(arguments));
  TW_ASSIGN_OR_RETURN(options.retry, RetryFromFlags(arguments));
  TW_ASSIGN_OR_RETURN(const ReadOptions read_options, ReadOptionsFromFlags(arguments));
  options.chunk_bytes = read_options.chunk_bytes;
  options.on_retry = [](const absl::Status& failure) {
    Report(absl::StrFormat("warning: %s", failure.message()));
  };
  return Client::Connect(options);
}

absl::StatusOr<std::unique_ptr<Client>> ClientFromFlags(const Arguments& arguments) {
  if (arguments.Has("--server")) return RemoteClientFromFlags(arguments);
  for (const Flag& flag : ServerFlags()) {
    if (arguments.Has(flag.names)) {
      return Invalid("%s is for a server; add --server, or leave it out", flag.names);
    }
  }
  TW_ASSIGN_OR_RETURN(const ReadOptions options, ReadOptionsFromFlags(arguments));
  return Client::InProcess({.threads = options.threads, .chunk_bytes = options.chunk_bytes});
}

}  // namespace tensorwell::cli

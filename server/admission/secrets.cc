#include "tensorwell/server/admission/secrets.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <span>
#include <vector>

#include "absl/strings/ascii.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/json_string.h"
#include "tensorwell/core/sha256.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/credentials.h"

namespace tensorwell::server {
namespace {

constexpr size_t kMaxNameBytes = 64;

// A file that a flag names.
struct SecretFile {
  std::string name;  // The flag and the path, for messages.
  std::string text;
};

absl::StatusOr<SecretFile> ReadSecret(std::string_view flag, const std::string& path) {
  const std::string name = absl::StrFormat("%s %s", flag, JsonString(path));
  std::string text(kMaxPemBytes + 1, '\0');
  std::FILE* file = std::fopen(path.c_str(), "rb");
  if (file != nullptr) text.resize(std::fread(text.data(), 1, text.size(), file));
  const int error = file == nullptr || std::ferror(file) != 0 ? errno : 0;
  if (file != nullptr) std::fclose(file);
  if (error != 0) return Invalid("%s cannot be read: %s", name, std::strerror(error));
  if (text.size() > kMaxPemBytes) {
    return Invalid("%s holds over %d bytes; name the right file", name, kMaxPemBytes);
  }
  return SecretFile{name, text};
}

std::string Hash(std::string_view text) { return Sha256Hex(std::as_bytes(std::span(text))); }

absl::StatusOr<TlsMaterial> LoadTls(const SecretSources& sources) {
  if (!sources.tls_cert || !sources.tls_key) {
    return Invalid("%s is missing; TLS needs both --tls-cert and --tls-key",
                   sources.tls_cert ? "--tls-key" : "--tls-cert");
  }
  TW_ASSIGN_OR_RETURN(const SecretFile chain, ReadSecret("--tls-cert", *sources.tls_cert));
  TW_ASSIGN_OR_RETURN(const SecretFile key, ReadSecret("--tls-key", *sources.tls_key));
  TW_RETURN_IF_ERROR(CheckIdentity(chain.name, chain.text, key.name, key.text));
  TlsMaterial tls{chain.text, key.text, std::nullopt};
  TW_ASSIGN_OR_RETURN(tls.chain_expiry, FirstExpiry(chain.name, chain.text));
  if (!sources.tls_client_ca) return tls;

  TW_ASSIGN_OR_RETURN(const SecretFile authorities,
                      ReadSecret("--tls-client-ca", *sources.tls_client_ca));
  TW_ASSIGN_OR_RETURN(tls.authorities_expiry, FirstExpiry(authorities.name, authorities.text));
  tls.client_authorities = authorities.text;
  return tls;
}

bool IsClientName(std::string_view name) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("-_.@/:").find(c) != std::string_view::npos;
  };
  return name.size() <= kMaxNameBytes && std::ranges::all_of(name, allowed);
}

}  // namespace

absl::Status ReadNamedTokens(std::string_view source, std::string_view text, Tokens& tokens) {
  text = internal::WithoutByteOrderMark(text);
  bool found = false;
  for (int number = 1; !text.empty(); ++number) {
    const size_t end = std::min(text.find('\n'), text.size());
    const std::string_view line = internal::Trim(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
    if (line.empty() || line.starts_with('#')) continue;

    const std::string where = absl::StrFormat("%s, line %d,", source, number);
    const size_t gap = line.find_first_of(" \t");
    const std::string_view name = line.substr(0, gap);
    const std::string_view rest = internal::Trim(line.substr(name.size()));
    if (rest.empty() || rest.find_first_of(" \t") != std::string_view::npos) {
      return Invalid("%s is not two words; write NAME TOKEN", where);
    }
    if (!IsClientName(name)) {
      return Invalid("%s has a bad name; use up to %d letters, digits and -_.@/:", where,
                     kMaxNameBytes);
    }
    TW_ASSIGN_OR_RETURN(const std::string secret, ReadToken(where, rest));
    if (!tokens.Add(name, secret)) {
      return Invalid("%s repeats another name's token; give each its own", where);
    }
    found = true;
  }
  if (found) return absl::OkStatus();
  return Invalid("%s has no token; write a line of NAME TOKEN for each", source);
}

absl::StatusOr<Secrets> LoadSecrets(const SecretSources& sources) {
  Secrets secrets;
  if (sources.tls_cert || sources.tls_key || sources.tls_client_ca) {
    TW_ASSIGN_OR_RETURN(TlsMaterial tls, LoadTls(sources));
    secrets.tls = std::make_shared<const TlsMaterial>(std::move(tls));
  }
  if (sources.tokens_file) {
    TW_ASSIGN_OR_RETURN(const SecretFile file, ReadSecret("--tokens-file", *sources.tokens_file));
    TW_RETURN_IF_ERROR(ReadNamedTokens(file.name, file.text, secrets.tokens));
  }
  if (sources.token_file) {
    TW_ASSIGN_OR_RETURN(const SecretFile file, ReadSecret("--token-file", *sources.token_file));
    TW_ASSIGN_OR_RETURN(const std::string secret, ReadToken(file.name, file.text));
    secrets.tokens.Add("", secret);  // A name from --tokens-file is kept.
  }
  if (sources.token) {
    TW_ASSIGN_OR_RETURN(const std::string secret, ReadToken("TENSORWELL_TOKEN", *sources.token));
    secrets.tokens.Add("", secret);
  }
  return secrets;
}

bool Tokens::Add(std::string_view name, std::string_view secret) {
  const auto [entry, is_new] = names_.try_emplace(Hash(secret), name);
  return is_new || entry->second == name;
}

// The search compares hashes, so its time says nothing of how near a guess was, nor of a token's
// length.
const std::string* Tokens::Find(std::string_view candidate) const {
  const auto found = names_.find(Hash(candidate));
  return found == names_.end() ? nullptr : &found->second;
}

const std::string* Tokens::FindBearer(std::string_view authorization) const {
  constexpr std::string_view kScheme = "bearer ";
  if (!internal::SameName(authorization.substr(0, kScheme.size()), kScheme)) return nullptr;
  return Find(internal::Trim(authorization.substr(kScheme.size())));
}

std::shared_ptr<const Secrets> SecretStore::current() const {
  const std::lock_guard lock(mutex_);
  return current_;
}

void SecretStore::Replace(Secrets next) {
  const auto shared = std::make_shared<const Secrets>(std::move(next));
  std::unique_lock lock(mutex_);
  const std::vector watchers(watchers_.begin(), watchers_.end());
  current_ = shared;
  lock.unlock();
  for (const std::shared_ptr<Watcher>& watcher : watchers) watcher->OnNewSecrets(*shared);
}

std::shared_ptr<const Secrets> SecretStore::Watch(std::shared_ptr<Watcher> watcher) {
  const std::lock_guard lock(mutex_);
  watchers_.insert(std::move(watcher));
  return current_;
}

void SecretStore::Unwatch(const std::shared_ptr<Watcher>& watcher) {
  const std::lock_guard lock(mutex_);
  watchers_.erase(watcher);
}

}  // namespace tensorwell::server

#include "tensorwell/server/security.h"

#include <openssl/crypto.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <span>

#include "tensorwell/core/base/text.h"
#include "tensorwell/core/json_string.h"
#include "tensorwell/core/sha256.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/credentials.h"

namespace tensorwell::server {
namespace {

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

}  // namespace

absl::StatusOr<TlsMaterial> LoadTls(const std::string& cert_path, const std::string& key_path,
                                    const std::optional<std::string>& client_ca_path) {
  TW_ASSIGN_OR_RETURN(const SecretFile chain, ReadSecret("--tls-cert", cert_path));
  TW_ASSIGN_OR_RETURN(const SecretFile key, ReadSecret("--tls-key", key_path));
  TW_RETURN_IF_ERROR(CheckIdentity(chain.name, chain.text, key.name, key.text));
  if (!client_ca_path) return TlsMaterial{chain.text, key.text, std::nullopt};

  TW_ASSIGN_OR_RETURN(const SecretFile authorities, ReadSecret("--tls-client-ca", *client_ca_path));
  TW_RETURN_IF_ERROR(CheckCertificates(authorities.name, authorities.text));
  return TlsMaterial{chain.text, key.text, authorities.text};
}

absl::StatusOr<Token> Token::Load(const std::string& path) {
  TW_ASSIGN_OR_RETURN(const SecretFile file, ReadSecret("--token-file", path));
  TW_ASSIGN_OR_RETURN(const std::string secret, ReadToken(file.name, file.text));
  return Token(secret);
}

Token::Token(std::string_view secret) : sha256_(Hash(secret)) {}

bool Token::Matches(std::string_view candidate) const {
  // Hashes have one length, so the time does not reveal the token's either.
  return CRYPTO_memcmp(Hash(candidate).data(), sha256_.data(), sha256_.size()) == 0;
}

bool Token::MatchesHeader(std::string_view authorization) const {
  constexpr std::string_view kScheme = "bearer ";
  return internal::SameName(authorization.substr(0, kScheme.size()), kScheme) &&
         Matches(internal::Trim(authorization.substr(kScheme.size())));
}

}  // namespace tensorwell::server

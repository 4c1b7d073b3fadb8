#include "tensorwell/server/security.h"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "absl/strings/ascii.h"
#include "tensorwell/core/internal/text.h"
#include "tensorwell/core/sha256.h"
#include "tensorwell/core/status.h"

namespace tensorwell::server {
namespace {

constexpr size_t kMaxPemBytes = size_t{4} << 20;
// gRPC refuses metadata above 8 KiB in all.
constexpr size_t kMaxTokenBytes = 4096;

using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;

// A file that a flag names, for messages.
struct FlagFile {
  std::string_view flag;
  const std::string& path;

  absl::Status Refuse(std::string_view problem) const {
    return Invalid("%s %s %s", flag, internal::ToJsonString(path), problem);
  }

  absl::StatusOr<std::string> Read(size_t max_bytes) const {
    std::string text(max_bytes + 1, '\0');
    std::FILE* file = std::fopen(path.c_str(), "rb");
    if (file != nullptr) text.resize(std::fread(text.data(), 1, text.size(), file));
    const int error = file == nullptr || std::ferror(file) != 0 ? errno : 0;
    if (file != nullptr) std::fclose(file);
    if (error != 0) return Refuse(absl::StrFormat("cannot be read: %s", std::strerror(error)));
    if (text.size() > max_bytes) {
      return Refuse(absl::StrFormat("holds over %d bytes; name the right file", max_bytes));
    }
    text.shrink_to_fit();
    return text;
  }
};

Bio OpenText(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

// Without this, OpenSSL would ask the terminal.
int NoPassphrase(char*, int, int, void*) { return -1; }

absl::StatusOr<std::vector<Certificate>> ParseCertificates(const FlagFile& file,
                                                           const std::string& pem) {
  const Bio input = OpenText(pem);
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509(input.get(), nullptr, NoPassphrase, nullptr)) {
    certificates.emplace_back(next, X509_free);
  }
  const bool reached_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_clear_error();
  if (!reached_end) return file.Refuse("holds a damaged certificate; replace it");
  if (certificates.empty()) return file.Refuse("holds no certificate; give one in PEM form");
  return certificates;
}

std::string Hash(std::string_view text) { return Sha256Hex(std::as_bytes(std::span(text))); }

}  // namespace

absl::StatusOr<TlsMaterial> LoadTls(const std::string& cert_path, const std::string& key_path,
                                    const std::optional<std::string>& client_ca_path) {
  TlsMaterial tls;
  const FlagFile cert_file{"--tls-cert", cert_path};
  TW_ASSIGN_OR_RETURN(tls.certificate_chain, cert_file.Read(kMaxPemBytes));
  TW_ASSIGN_OR_RETURN(const auto chain, ParseCertificates(cert_file, tls.certificate_chain));
  if (X509_cmp_current_time(X509_get0_notAfter(chain.front().get())) < 0) {
    return cert_file.Refuse("has expired; renew it");
  }

  const FlagFile key_file{"--tls-key", key_path};
  TW_ASSIGN_OR_RETURN(tls.private_key, key_file.Read(kMaxPemBytes));
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(OpenText(tls.private_key).get(), nullptr, NoPassphrase, nullptr),
      EVP_PKEY_free);
  if (key == nullptr) {
    return key_file.Refuse("holds no usable private key; give one in PEM form, with no passphrase");
  }
  if (X509_check_private_key(chain.front().get(), key.get()) != 1) {
    return key_file.Refuse("is not the key of the first certificate in --tls-cert; give a pair");
  }

  if (client_ca_path) {
    const FlagFile ca_file{"--tls-client-ca", *client_ca_path};
    TW_ASSIGN_OR_RETURN(tls.client_authorities, ca_file.Read(kMaxPemBytes));
    TW_RETURN_IF_ERROR(ParseCertificates(ca_file, *tls.client_authorities).status());
  }
  return tls;
}

absl::StatusOr<Token> Token::Load(const std::string& path) {
  const FlagFile file{"--token-file", path};
  TW_ASSIGN_OR_RETURN(const std::string text, file.Read(kMaxTokenBytes));
  const std::string_view secret = internal::Trim(text);
  if (secret.empty()) return file.Refuse("is empty; write a token into it");
  if (!std::ranges::all_of(secret, absl::ascii_isprint)) {
    return file.Refuse("must hold one line of printable ASCII, which is all that gRPC can send");
  }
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

#include "tensorwell/proto/credentials.h"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <algorithm>
#include <ctime>
#include <memory>
#include <vector>

#include "tensorwell/core/base/token.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

// gRPC's threads outlive its channels and servers, and OpenSSL's exit handler would free what they
// still use. Only OpenSSL's first user can decline the handler, so this runs before main.
[[gnu::constructor]] void StartOpenSsl() { OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr); }

using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;

std::unique_ptr<BIO, decltype(&BIO_free)> OpenText(std::string_view text) {
  const int size = static_cast<int>(std::min(text.size(), kMaxPemBytes));
  return {BIO_new_mem_buf(text.empty() ? "" : text.data(), size), BIO_free};
}

// Without this, OpenSSL would ask the terminal.
int NoPassphrase(char*, int, int, void*) { return -1; }

absl::StatusOr<std::vector<Certificate>> ParseCertificates(std::string_view name,
                                                           std::string_view pem) {
  const auto input = OpenText(pem);
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509(input.get(), nullptr, NoPassphrase, nullptr)) {
    certificates.emplace_back(next, X509_free);
  }
  const bool reached_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_clear_error();
  if (!reached_end) return Invalid("%s holds a damaged certificate; replace it", name);
  if (certificates.empty()) return Invalid("%s holds no certificate; give one in PEM form", name);
  return certificates;
}

}  // namespace

absl::Status CheckCertificates(std::string_view name, std::string_view pem) {
  return ParseCertificates(name, pem).status();
}

absl::StatusOr<int64_t> FirstExpiry(std::string_view name, std::string_view pem) {
  TW_ASSIGN_OR_RETURN(const auto certificates, ParseCertificates(name, pem));
  int64_t first = INT64_MAX;
  for (const Certificate& certificate : certificates) {
    std::tm time{};
    if (ASN1_TIME_to_tm(X509_get0_notAfter(certificate.get()), &time) != 1) {
      return Invalid("%s holds a damaged certificate; replace it", name);
    }
    first = std::min<int64_t>(first, timegm(&time));
  }
  return first;
}

absl::Status CheckIdentity(std::string_view chain_name, std::string_view chain_pem,
                           std::string_view key_name, std::string_view key_pem) {
  TW_ASSIGN_OR_RETURN(const auto chain, ParseCertificates(chain_name, chain_pem));
  if (X509_cmp_current_time(X509_get0_notAfter(chain.front().get())) < 0) {
    return Invalid("%s has expired; renew it", chain_name);
  }
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(OpenText(key_pem).get(), nullptr, NoPassphrase, nullptr),
      EVP_PKEY_free);
  const bool paired = key != nullptr && X509_check_private_key(chain.front().get(), key.get()) == 1;
  ERR_clear_error();
  if (key == nullptr) {
    return Invalid("%s holds no usable private key; give one in PEM form, with no passphrase",
                   key_name);
  }
  if (!paired) {
    return Invalid("%s is not the key of the first certificate in %s; give a pair", key_name,
                   chain_name);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadToken(std::string_view name, std::string_view text) {
  TW_ASSIGN_OR_RETURN(std::string token, internal::ParseToken(name, text));
  if (token.size() <= kMaxTokenBytes) return token;
  return Invalid("%s must hold one line of at most %d bytes", name, kMaxTokenBytes);
}

}  // namespace tensorwell

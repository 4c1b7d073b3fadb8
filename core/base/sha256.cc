#include "tensorwell/core/sha256.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>
#include <stdexcept>

#include "absl/strings/escaping.h"

namespace tensorwell {
namespace {

// OpenSSL fails here only when it is out of memory, or configured without SHA-256.
void Check(bool succeeded) {
  if (!succeeded) throw std::runtime_error("OpenSSL could not compute a SHA-256");
}

}  // namespace

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  Check(context_ != nullptr && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1);
}

void Sha256::Update(std::span<const std::byte> data) {
  Check(EVP_DigestUpdate(context_.get(), data.data(), data.size()) == 1);
}

std::string Sha256::FinishHex() {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  Check(EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr) == 1);
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

std::string Sha256Hex(std::span<const std::byte> data) {
  Sha256 hash;
  hash.Update(data);
  return hash.FinishHex();
}

}  // namespace tensorwell

#include "tensorwell/core/sha256.h"

// OpenSSL prefers its EVP interface, which reads a configuration file, can fail, and adds megabytes
// to a static link. These functions run the same assembly, and do none of that.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include <array>

#include "absl/strings/escaping.h"

namespace tensorwell {

Sha256::Sha256() : state_(new SHA256_CTX, [](SHA256_CTX* state) { delete state; }) {
  SHA256_Init(state_.get());
}

void Sha256::Update(std::span<const std::byte> data) {
  SHA256_Update(state_.get(), data.data(), data.size());
}

std::string Sha256::FinishHex() {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256_Final(digest.data(), state_.get());
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

std::string Sha256Hex(std::span<const std::byte> data) {
  Sha256 hash;
  hash.Update(data);
  return hash.FinishHex();
}

}  // namespace tensorwell

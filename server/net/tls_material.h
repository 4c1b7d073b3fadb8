#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tensorwell::server {

// The server's certificates and key, as PEM text.
struct TlsMaterial {
  std::string certificate_chain;
  std::string private_key;
  std::optional<std::string> client_authorities;  // If set, clients must present a certificate.
  // The earliest expiry among each file's certificates, in seconds since 1970.
  int64_t chain_expiry = 0;
  std::optional<int64_t> authorities_expiry = {};
};

}  // namespace tensorwell::server

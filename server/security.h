#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

// Reads the server's secrets. An error names the flag and the file, and never what the file holds.
namespace tensorwell::server {

// PEM text.
struct TlsMaterial {
  std::string certificate_chain;
  std::string private_key;
  std::optional<std::string> client_authorities;  // If set, clients must present a certificate.
};

// Refuses a file that does not parse, an expired certificate, and a key that is not its own.
absl::StatusOr<TlsMaterial> LoadTls(const std::string& cert_path, const std::string& key_path,
                                    const std::optional<std::string>& client_ca_path);

// A shared secret, of which only the hash is kept.
class Token {
 public:
  // A byte-order mark, and white space around the token, are ignored.
  static absl::StatusOr<Token> Load(const std::string& path);

  // Takes the same time wherever `candidate` differs.
  bool Matches(std::string_view candidate) const;

  // For the value of an `authorization` header: "Bearer TOKEN".
  bool MatchesHeader(std::string_view authorization) const;

 private:
  explicit Token(std::string_view secret);

  std::string sha256_;
};

}  // namespace tensorwell::server

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "absl/status/statusor.h"
#include "tensorwell/server/server.h"

// Reads the server's secrets. An error names the flag and the file, and never what the file holds.
namespace tensorwell::server {

// PEM text.
struct TlsMaterial {
  std::string certificate_chain;
  std::string private_key;
  std::optional<std::string> client_authorities;  // If set, clients must present a certificate.
  // When the first certificate of each file to expire does, in seconds since 1970.
  int64_t chain_expiry = 0;
  std::optional<int64_t> authorities_expiry = {};
};

// Bearer tokens, of which only the hashes are kept, and their holders' names.
class Tokens {
 public:
  bool empty() const { return names_.empty(); }
  size_t size() const { return names_.size(); }

  // False if the token is there already under another name.
  bool Add(std::string_view name, std::string_view secret);

  // The holder's name, which may be empty, or else null.
  const std::string* Find(std::string_view candidate) const;

  // For the value of an `authorization` header: "Bearer TOKEN".
  const std::string* FindBearer(std::string_view authorization) const;

 private:
  std::map<std::string, std::string> names_;  // By SHA-256.
};

// Adds the `NAME TOKEN` lines of a file. Blank lines, and those that start with #, are left out.
absl::Status ReadNamedTokens(std::string_view source, std::string_view text, Tokens& tokens);

struct Secrets {
  std::optional<TlsMaterial> tls;
  Tokens tokens;  // Empty only if no flag asks for any.
};

// Refuses a file that does not parse, an expired certificate, and a key that is not its own.
absl::StatusOr<Secrets> LoadSecrets(const ServerOptions& options);

// The secrets in force. Thread-safe.
class SecretStore {
 public:
  class Watcher {
   public:
    virtual ~Watcher() = default;
    // With no lock held. One may still come just after Unwatch.
    virtual void OnNewSecrets(const Secrets& secrets) = 0;
  };

  explicit SecretStore(Secrets first) { Replace(std::move(first)); }

  std::shared_ptr<const Secrets> current() const;

  // Then tells the watchers.
  void Replace(Secrets next);

  // Returns the secrets in force, any change of which the watcher will hear of.
  std::shared_ptr<const Secrets> Watch(std::shared_ptr<Watcher> watcher);
  void Unwatch(const std::shared_ptr<Watcher>& watcher);

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const Secrets> current_;
  std::unordered_set<std::shared_ptr<Watcher>> watchers_;
};

}  // namespace tensorwell::server

#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "absl/status/statusor.h"
#include "tensorwell/server/net/tls_material.h"

// Reads the server's secrets. An error names the flag and the file, and never what the file holds.
namespace tensorwell::server {

// The files that the flags of the same names give.
struct SecretSources {
  std::optional<std::string> tls_cert = {};
  std::optional<std::string> tls_key = {};
  std::optional<std::string> tls_client_ca = {};
  std::optional<std::string> token_file = {};
  std::optional<std::string> tokens_file = {};
  // The value of TENSORWELL_TOKEN. No flag gives it, because every user can read a command line.
  std::optional<std::string> token = {};
};

// Bearer tokens, of which only the hashes are kept, and their holders' names.
class Tokens {
 public:
  bool empty() const { return names_.empty(); }
  size_t size() const { return names_.size(); }

  // False if the token is there already under another name.
  bool Add(std::string_view name, std::string_view secret);

  // Returns the holder's name, which may be empty, or null for an unknown token.
  const std::string* Find(std::string_view candidate) const;

  // Whether a password opens the metrics page, as any does if there are no tokens.
  bool Allows(std::string_view password) const { return empty() || Find(password) != nullptr; }

  // As Find, for the value of an `authorization` header: "Bearer TOKEN".
  const std::string* FindBearer(std::string_view authorization) const;

 private:
  std::map<std::string, std::string> names_;  // By SHA-256.
};

// Adds the `NAME TOKEN` lines of a file. Blank lines, and those that start with #, are left out.
absl::Status ReadNamedTokens(std::string_view source, std::string_view text, Tokens& tokens);

struct Secrets {
  std::shared_ptr<const TlsMaterial> tls;  // Null for plain text.
  Tokens tokens;                           // Empty only if no flag asks for any.
};

// Refuses a file that does not parse, an expired certificate, and a key that is not its own.
absl::StatusOr<Secrets> LoadSecrets(const SecretSources& sources);

// The secrets in force. Thread-safe.
class SecretStore {
 public:
  class Watcher {
   public:
    virtual ~Watcher() = default;
    // Called with no lock held. A last call may still come just after Unwatch.
    virtual void OnNewSecrets(const Secrets& secrets) = 0;
  };

  explicit SecretStore(Secrets first) { Replace(std::move(first)); }

  std::shared_ptr<const Secrets> current() const;

  // Puts `next` in force, and then tells the watchers.
  void Replace(Secrets next);

  // Returns the secrets in force. The watcher is told of every later change.
  std::shared_ptr<const Secrets> Watch(std::shared_ptr<Watcher> watcher);
  void Unwatch(const std::shared_ptr<Watcher>& watcher);

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const Secrets> current_;
  std::unordered_set<std::shared_ptr<Watcher>> watchers_;
};

}  // namespace tensorwell::server

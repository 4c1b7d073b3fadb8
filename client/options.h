#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

// How a client is set up. None of it changes the bytes.
namespace tensorwell {

struct InProcessOptions {
  int threads = 0;         // 0: one for each available CPU.
  size_t chunk_bytes = 0;  // The most that a visitor gets at once. 0: 1 MiB.
};

// Certificates and keys are PEM text, not paths.
struct TlsOptions {
  std::string root_certificates = {};  // Empty: the system's.
  std::string certificate_chain = {};  // With `private_key`, for mutual TLS.
  std::string private_key = {};
  std::string server_name =
      {};  // The name that servers must prove. Empty: their host, or localhost.
};

// When a remote call tries again, and when it gives up.
struct RetryOptions {
  // How long a call tries a server that this client has never reached.
  std::chrono::milliseconds connect_timeout = std::chrono::seconds(3);
  // How long it tries the others while it gets nothing but failures. Any progress resets it.
  std::chrono::milliseconds retry_timeout = std::chrono::seconds(30);
  // A server that shows no sign of life for this long counts as failed.
  std::chrono::milliseconds silence_timeout = std::chrono::seconds(5);
  // The pause after a server's failure doubles from the first to the second, with jitter.
  std::chrono::milliseconds initial_backoff = std::chrono::milliseconds(50);
  std::chrono::milliseconds max_backoff = std::chrono::seconds(1);
  // The longest that a call may take, whatever its progress, and with its visitor's time. It then
  // fails with DEADLINE_EXCEEDED. Absent: no bound.
  std::optional<std::chrono::milliseconds> timeout = {};
};

struct RemoteOptions {
  // "host:port", "[ipv6]:port" or "unix:PATH"; an entry may list several, with commas. Each address
  // that a name resolves to is a replica. Large reads are striped over all replicas.
  std::vector<std::string> servers = {};
  std::optional<TlsOptions> tls = {};  // Absent: plain text.
  std::string token = {};              // A bearer token. Without TLS it travels in the clear.
  size_t chunk_bytes = 0;              // The most data in one message. 0: 1 MiB.
  RetryOptions retry = {};
  // Told of each failure that a call carries on from, on the calling thread.
  std::function<void(const absl::Status& failure)> on_retry = {};
};

}  // namespace tensorwell

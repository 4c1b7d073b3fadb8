#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/generator.h"
#include "tensorwell/server/scheduler/limits.h"

namespace tensorwell::server {

// Fills a block of a GenerateTensor stream as Reader::Fill does, and returns its checksum.
using BlockHeartbeat = std::function<absl::StatusOr<uint64_t>(
    const Reader& reader, uint64_t first, std::span<std::byte> out, const Cancellation&)>;

// All but the last two are the flags of the same names.
struct ServerOptions {
  std::string listen = "127.0.0.1:50051";  // Or several, with commas.
  int threads = 0;                         // 0: AvailableCpuCount().
  Limits limits = {};
  std::optional<Duration> drain_delay = {};  // Absent: a few seconds, or until no call is left.
  Duration keepalive_time = std::chrono::seconds(30);
  Duration keepalive_timeout = std::chrono::seconds(20);
  std::optional<std::string> tls_cert = {};
  std::optional<std::string> tls_key = {};
  std::optional<std::string> tls_client_ca = {};
  std::optional<std::string> token_file = {};
  std::optional<std::string> tokens_file = {};
  std::optional<std::string> metrics_listen = {};

  // From TENSORWELL_TOKEN. No flag gives it, as every user can read a command line.
  std::optional<std::string> token = {};

  // Stands in for generation, so that a benchmark can time the transport alone.
  BlockHeartbeat fill_block = {};
};

// A running tensorwell server.
class Server {
 public:
  // INVALID_ARGUMENT for a bad option or file, and UNAVAILABLE if an address cannot be bound.
  static absl::StatusOr<std::unique_ptr<Server>> Start(ServerOptions options);

  // Cancels the calls that remain, and closes the port. A frozen client can hold this up until
  // keepalive finds it.
  ~Server();

  // Each is HOST:PORT, with the port that was bound, or unix:PATH.
  const std::vector<std::string>& addresses() const;
  const std::string& address() const { return addresses().front(); }

  // Reads the certificates and tokens again. If any file is bad, all the old ones stay. Either way
  // it is logged. A call whose token is gone ends as UNAUTHENTICATED.
  void Reload();

  // Turns health to NOT_SERVING, and serves on for the drain delay. Then closes the port, tells
  // clients to go away, and lets calls run until they finish or the drain timeout passes.
  void Drain();

 private:
  struct Parts;
  explicit Server(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace tensorwell::server

#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "tensorwell/core/generator.h"
#include "tensorwell/server/scheduler/limits.h"

namespace tensorwell::server {

// Fills a block of a GenerateTensor stream as Reader::Fill does, and returns its checksum.
using BlockFiller = std::function<absl::StatusOr<uint64_t>(
    const Reader& reader, uint64_t first, std::span<std::byte> out, const Cancellation&)>;

// All but the last are the flags of the same names.
struct ServerOptions {
  std::string listen = "127.0.0.1:50051";
  int threads = 0;  // 0: AvailableCpuCount().
  Limits limits = {};
  Duration keepalive_time = std::chrono::seconds(30);
  Duration keepalive_timeout = std::chrono::seconds(20);
  std::optional<std::string> tls_cert = {};
  std::optional<std::string> tls_key = {};
  std::optional<std::string> tls_client_ca = {};
  std::optional<std::string> token_file = {};
  std::optional<std::string> metrics_listen = {};

  // Stands in for generation, so that a benchmark can time the transport alone.
  BlockFiller fill_block = {};
};

// A running tensorwell server.
class Server {
 public:
  // INVALID_ARGUMENT for a bad option or file, and UNAVAILABLE if an address cannot be bound.
  static absl::StatusOr<std::unique_ptr<Server>> Start(ServerOptions options);

  // Cancels the calls that remain, and closes the port. A frozen client can hold this up until
  // keepalive finds it.
  ~Server();

  // HOST:PORT, with the port that was bound.
  const std::string& address() const;

  // Turns health to NOT_SERVING, refuses new streams, and lets the others run until they finish or
  // the drain timeout passes.
  void Drain();

 private:
  struct Parts;
  explicit Server(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace tensorwell::server

#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/server/admission/secrets.h"
#include "tensorwell/server/rpc/runtime.h"
#include "tensorwell/server/scheduler/limits.h"

namespace tensorwell::server {

// All but `secrets` and `fill_block` are the flags of the same names.
struct ServerOptions {
  std::string listen = "127.0.0.1:50051";  // Or several, with commas.
  int threads = 0;                         // 0: AvailableCpuCount().
  Limits limits = {};
  std::optional<Duration> drain_delay = {};  // Absent: a few seconds, or until no call is left.
  Duration keepalive_time = std::chrono::seconds(30);
  Duration keepalive_timeout = std::chrono::seconds(20);
  std::optional<std::string> metrics_listen = {};
  SecretSources secrets = {};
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

#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "tensorwell/server/scheduler/limits.h"
#include "tensorwell/server/socket.h"

namespace tensorwell::server {

// Accepts the server's connections, up to a limit. gRPC's own listener has none, and in some
// releases stops for good when descriptors run out.
//
// At the limit a newcomer is closed, unless another host holds more than its share: then that
// host's newest connection is. A process on a Unix socket counts as a host.
class Acceptor {
 public:
  // Takes over a connection, which does not block.
  using Handler = std::function<void(int listener, Descriptor connection)>;

  struct Stats {
    uint64_t open = 0;
    uint64_t accepted = 0;
    uint64_t refused = 0;  // Or closed to make room.
  };

  // The limit that the process's descriptors leave room for.
  static uint32_t MostConnections();

  Acceptor(std::vector<std::unique_ptr<Listener>> listeners, uint32_t max_connections,
           Handler handler);
  ~Acceptor() { Close(); }

  // Hands over the connections that wait, and closes the listeners.
  void Close();

  Stats stats();

 private:
  // The handler never says when it closes one, but then its number no longer names this socket.
  struct Connection {
    ino_t socket = 0;
    std::string host;
    uint64_t serial = 0;
  };

  void Run();
  // False if none was waiting, or there was no descriptor for it.
  bool AcceptOne(int listener);
  bool FindRoom(const std::string& host);
  void ForgetClosed();

  std::vector<std::unique_ptr<Listener>> listeners_;
  const uint32_t max_connections_;
  const Handler handler_;
  Doorbell stop_;
  bool starved_ = false;  // The last accept failed for want of descriptors or memory.

  std::mutex mutex_;
  std::map<int, Connection> connections_;  // By descriptor.
  Stats stats_;
  Clock::time_point warned_at_ = {};
  std::thread thread_;
};

}  // namespace tensorwell::server

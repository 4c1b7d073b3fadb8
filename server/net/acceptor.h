#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "tensorwell/server/net/connections.h"
#include "tensorwell/server/net/socket.h"

namespace tensorwell::server {

// Accepts the server's connections, up to a limit. gRPC's own listener has none, and in some
// releases stops for good when descriptors run out.
class Acceptor {
 public:
  // Takes over a connection, which does not block.
  using Handler = std::function<void(int listener, Descriptor connection)>;

  // The limit that the process's descriptors leave room for.
  static uint32_t MostConnections();

  // `connections` must outlive this.
  Acceptor(std::vector<std::unique_ptr<Listener>> listeners, Connections& connections,
           Handler handler);
  ~Acceptor() { Close(); }

  // Hands over the connections that wait, and closes the listeners.
  void Close();

 private:
  void Run();
  // False if none was waiting, or there was no descriptor for it.
  bool AcceptOne(int listener);

  std::vector<std::unique_ptr<Listener>> listeners_;
  Connections& connections_;
  const Handler handler_;
  PollWaker stop_;
  bool starved_ = false;  // The last accept failed for want of descriptors or memory.
  std::thread thread_;
};

}  // namespace tensorwell::server

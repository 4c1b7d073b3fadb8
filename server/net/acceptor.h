#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "tensorwell/server/net/socket.h"

namespace tensorwell::server {

// Accepts connections on a thread of its own. gRPC's own listener is not used, because it has no
// limit on connections, and in some releases stops for good when descriptors run out.
class Acceptor {
 public:
  // Its functions run on the acceptor's thread.
  struct Handler {
    // Takes over a connection, whose socket is non-blocking.
    std::function<void(int listener, Descriptor connection)> adopt;
    // A handler with no thread of its own sets these. `serve` runs whenever `fd` is readable, and
    // returns the longest that it may wait for its next run, as a timeout for poll().
    int fd = -1;
    std::function<int()> serve = [] { return -1; };
  };

  // How many connections the process's limit on descriptors leaves room for.
  static uint32_t MostConnections();

  Acceptor(std::vector<std::unique_ptr<Listener>> listeners, Handler handler);
  ~Acceptor() { Close(); }

  // Hands over the connections that wait, and closes the listeners.
  void Close();

 private:
  void Run();
  // False if none was waiting, or there was no descriptor for it.
  bool AcceptOne(int listener);

  std::vector<std::unique_ptr<Listener>> listeners_;
  const Handler handler_;
  PollWaker stop_;
  bool starved_ = false;  // The last accept failed for want of descriptors or memory.
  std::thread thread_;
};

}  // namespace tensorwell::server

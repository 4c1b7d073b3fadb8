#pragma once

#include <sys/types.h>

#include <cstdint>
#include <list>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "tensorwell/server/scheduler/limits.h"

namespace tensorwell::server {

// The far end of a connection.
struct Peer {
  // Parses a call's peer as gRPC spells it. That says nothing of a Unix socket's far end, so all
  // such calls have one host, and no port.
  static Peer OfCall(std::string_view uri);

  // A process on a Unix socket counts as a host, and has no port.
  static Peer OfSocket(int fd);

  // The group of a client that has no name.
  std::string group() const { return "host " + host; }

  std::string host;
  std::string port;
};

// Holds the server's connections to a limit. At the limit, it closes a connection that has made no
// authenticated call, or else the newest of a group that holds more than its share. If there is
// neither, it refuses the new connection. Thread-safe.
class Connections {
 public:
  struct Stats {
    uint64_t open = 0;
    uint64_t accepted = 0;
    uint64_t refused = 0;  // Or closed to make room.
  };

  explicit Connections(uint32_t limit) : limit_(limit) {}

  // Returns false if the caller should close the connection. This never owns a descriptor.
  bool Admit(int fd);

  // Records that the peer's connection has made an authenticated call for a ClientId's `group`.
  void MarkAuthenticated(const Peer& peer, const std::string& group);

  Stats stats();

 private:
  // gRPC does not report a close. It shows when `fd` no longer refers to the inode `socket`.
  struct Connection {
    int fd = -1;
    ino_t socket = 0;
    std::string address;
    std::string group;
    Clock::time_point since;
    bool authenticated = false;
  };
  using Handle = std::list<Connection>::iterator;

  bool MakeRoom(const std::string& group, Clock::time_point now);
  Handle ChooseVictim(const std::string& group, Clock::time_point now);
  void Forget(Handle connection);
  void ForgetClosed();

  const uint32_t limit_;
  std::mutex mutex_;
  std::list<Connection> connections_;  // The oldest first.
  std::unordered_map<int, Handle> by_descriptor_;
  std::unordered_map<std::string, Handle> unauthenticated_by_address_;
  Stats stats_;
  Clock::time_point next_sweep_ = {};
  Clock::time_point warned_at_ = {};
};

}  // namespace tensorwell::server

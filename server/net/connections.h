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
  // From the text that gRPC gives a call. That says nothing of a Unix socket's far end, so all
  // such calls have one host, and no port.
  static Peer OfCall(std::string_view uri);

  // A process on a Unix socket counts as a host, and has no port.
  static Peer OfSocket(int fd);

  // The group of a client that has no name.
  std::string group() const { return "host " + host; }

  std::string host;
  std::string port;
};

// Holds the server's connections to a limit. There, one that has made no authenticated call is the
// first to be closed, and then the newest of a group that holds more than its share. If there is
// neither, the newcomer is. Thread-safe.
class Connections {
 public:
  struct Stats {
    uint64_t open = 0;
    uint64_t accepted = 0;
    uint64_t refused = 0;  // Or closed to make room.
  };

  explicit Connections(uint32_t limit) : limit_(limit) {}

  // False if the caller should close it. This never owns a descriptor.
  bool Admit(int fd);

  // The peer's connection has made an authenticated call, and so belongs to `group` of a ClientId.
  void MarkAuthenticated(const Peer& peer, const std::string& group);

  Stats stats();

 private:
  // Nobody says when one is closed, but then its number no longer names this socket.
  struct Connection {
    int fd = -1;
    ino_t socket = 0;
    std::string address;
    std::string group;
    Clock::time_point since;
    bool proved = false;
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
  std::unordered_map<std::string, Handle> unproved_by_address_;
  Stats stats_;
  Clock::time_point next_sweep_ = {};
  Clock::time_point warned_at_ = {};
};

}  // namespace tensorwell::server

#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/base/address.h"

namespace tensorwell::server {

// Closes its descriptor. Movable.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.Release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }

 private:
  int fd_;
};

// The sockets that listen for one endpoint: a name may have several addresses. They do not block.
class Listener {
 public:
  // UNAVAILABLE, naming `flag`, if it cannot be bound. A Unix socket's file is replaced only if it
  // is a socket on which nobody listens.
  static absl::StatusOr<std::unique_ptr<Listener>> Open(std::string_view flag,
                                                        const internal::Endpoint& endpoint);

  // Removes a Unix socket's file, unless another has taken its place.
  ~Listener();

  // With the port that was bound.
  const internal::Endpoint& endpoint() const { return endpoint_; }
  const std::vector<Descriptor>& sockets() const { return sockets_; }

 private:
  explicit Listener(internal::Endpoint endpoint) : endpoint_(std::move(endpoint)) {}

  // Each returns what went wrong, or nothing.
  std::string BindPath();
  std::string BindPort();

  internal::Endpoint endpoint_;
  std::vector<Descriptor> sockets_;
  ino_t file_ = 0;
};

// Wakes a thread from poll().
class PollWaker {
 public:
  PollWaker();
  int fd() const { return fd_.get(); }
  void Wake() const;

 private:
  Descriptor fd_;
};

}  // namespace tensorwell::server

#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/base/address.h"
#include "tensorwell/core/files/internal/posix.h"

namespace tensorwell::server {

using internal::Descriptor;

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

#pragma once

#include <string>

namespace tensorwell::server {

// Identifies a call's client. Everything is shared between groups first, and then between one
// group's members, so a group gains nothing against another by having more members.
struct ClientId {
  std::string group;        // A token's name, a certificate's subject, or else a host.
  std::string member = {};  // One of a host's connections.

  friend auto operator<=>(const ClientId&, const ClientId&) = default;
};

}  // namespace tensorwell::server

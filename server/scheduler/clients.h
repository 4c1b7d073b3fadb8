#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include "tensorwell/server/scheduler/budget.h"
#include "tensorwell/server/scheduler/client_id.h"
#include "tensorwell/server/scheduler/limits.h"
#include "tensorwell/server/scheduler/turn_queue.h"

namespace tensorwell::server {

struct StreamState;
using StreamPtr = std::shared_ptr<StreamState>;
using Turns = TurnQueue<StreamPtr>;

struct GroupState {
  Clock::time_point no_inline_until = {};
  uint64_t block_bytes = 0;  // Borrowed.
  Turns::Line line;
};

// One member of a group.
struct ClientState {
  ClientState(ClientId own_id, std::shared_ptr<GroupState> own_group)
      : id(std::move(own_id)), group(std::move(own_group)), line(&group->line) {}

  Budget::Borrowed borrowed() const { return {block_bytes, group->block_bytes}; }

  const ClientId id;
  const std::shared_ptr<GroupState> group;
  size_t open_streams = 0;
  uint64_t block_bytes = 0;  // Borrowed.
  Turns::Line line;
};

// The clients that have a stream open. Not thread-safe.
class Clients {
 public:
  size_t size() const { return clients_.size(); }

  // Counts one more stream, until Close.
  std::shared_ptr<ClientState> Open(const ClientId& id) {
    auto client = clients_.find(id);
    if (client == clients_.end()) {
      // A group's members are neighbours in the map.
      const auto sibling = clients_.lower_bound({id.group});
      const bool has_group = sibling != clients_.end() && sibling->first.group == id.group;
      auto group = has_group ? sibling->second->group : std::make_shared<GroupState>();
      client = clients_.emplace(id, std::make_shared<ClientState>(id, std::move(group))).first;
    }
    ++client->second->open_streams;
    return client->second;
  }

  void Close(ClientState& client) {
    if (--client.open_streams == 0) clients_.erase(client.id);
  }

 private:
  std::map<ClientId, std::shared_ptr<ClientState>> clients_;
};

}  // namespace tensorwell::server

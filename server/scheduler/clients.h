#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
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
  size_t open_streams = 0;
  Clock::time_point idle_since = {};
  Clock::time_point no_inline_until = {};
  uint64_t borrowed_bytes = 0;  // By its streams' blocks.
  Turns::Account account;
};

// One member of a group.
struct ClientState {
  ClientState(ClientId own_id, std::shared_ptr<GroupState> own_group)
      : id(std::move(own_id)), group(std::move(own_group)), account(&group->account) {}

  Budget::Borrowed borrowed() const { return {borrowed_bytes, group->borrowed_bytes}; }

  const ClientId id;
  const std::shared_ptr<GroupState> group;
  size_t open_streams = 0;
  uint64_t borrowed_bytes = 0;  // By its streams' blocks.
  Turns::Account account;
};

// The clients that have a stream open. A group is remembered for a little longer, so that making
// one call at a time does not reset its CPU account. Not thread-safe.
class Clients {
 public:
  size_t size() const { return clients_.size(); }

  // Counts one more stream, until Close.
  std::shared_ptr<ClientState> Open(const ClientId& id) {
    auto client = clients_.find(id);
    if (client == clients_.end()) {
      std::shared_ptr<GroupState>& group = groups_[id.group];
      if (group == nullptr) group = std::make_shared<GroupState>();
      client = clients_.emplace(id, std::make_shared<ClientState>(id, group)).first;
    }
    ++client->second->open_streams;
    ++client->second->group->open_streams;
    return client->second;
  }

  void Close(ClientState& client) {
    if (--client.group->open_streams == 0) client.group->idle_since = Clock::now();
    if (--client.open_streams == 0) clients_.erase(client.id);
  }

  void ForgetIdleGroups(Clock::time_point now) {
    std::erase_if(groups_, [&](const auto& entry) {
      const std::shared_ptr<GroupState>& group = entry.second;
      return group == nullptr || (group->open_streams == 0 && now - group->idle_since > kGraceTime);
    });
  }

 private:
  std::map<ClientId, std::shared_ptr<ClientState>> clients_;
  std::map<std::string, std::shared_ptr<GroupState>> groups_;
};

}  // namespace tensorwell::server

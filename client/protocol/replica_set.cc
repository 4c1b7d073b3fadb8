#include "tensorwell/client/protocol/replica_set.h"

#include <algorithm>
#include <utility>

namespace tensorwell::client_internal {
namespace {

std::shared_ptr<Replica> Find(const std::vector<NamedServer>& servers, const Endpoint& endpoint) {
  for (const NamedServer& server : servers) {
    for (const std::shared_ptr<Replica>& replica : server.replicas) {
      if (replica->endpoint == endpoint) return replica;
    }
  }
  return nullptr;
}

}  // namespace

ReplicaSet::ReplicaSet(const std::vector<Endpoint>& endpoints, Driver driver)
    : driver_(std::move(driver)), rotation_(driver_.first_rotation) {
  std::vector<NamedServer> servers;
  for (const Endpoint& endpoint : endpoints) {
    servers.push_back({.name = endpoint.ToString(),
                       .lookup = absl::UnavailableError("the name's look-up has no answer")});
    lookups_.push_back({.endpoint = endpoint, .numeric = endpoint.numeric()});
  }
  servers_ = std::make_shared<std::vector<NamedServer>>(std::move(servers));
  for (size_t i = 0; i < lookups_.size(); ++i) {
    if (lookups_[i].numeric) Apply(i, std::vector{endpoints[i].host});
  }
}

ReplicaSet::Servers ReplicaSet::Snapshot(Clock::time_point now, Clock::duration max_age) {
  const std::scoped_lock lock(mutex_);
  Refresh(now, max_age);
  return servers_;
}

bool ReplicaSet::AwaitsFirstLookups(Clock::time_point now,
                                    std::chrono::milliseconds connect_timeout) {
  const std::scoped_lock lock(mutex_);
  Refresh(now, kLookupLifetime);
  return std::ranges::any_of(lookups_, [&](const Lookup& lookup) {
    return !lookup.numeric && !lookup.finished &&
           now - lookup.started < std::max(connect_timeout, kLeastConnectTime);
  });
}

void ReplicaSet::Refresh(Clock::time_point now, Clock::duration max_age) {
  for (size_t i = 0; i < lookups_.size(); ++i) {
    Lookup& lookup = lookups_[i];
    if (lookup.numeric) continue;
    if (!lookup.running.valid()) {
      if (lookup.finished && now - *lookup.finished <= max_age) continue;
      lookup.running = driver_.look_up(lookup.endpoint.host);
      lookup.started = now;
    }
    if (lookup.running.wait_for(Clock::duration::zero()) == std::future_status::ready) {
      Apply(i, lookup.running.get());
      lookup.finished = now;
    }
  }
}

void ReplicaSet::Apply(size_t index, const Addresses& addresses) {
  auto servers = std::make_shared<std::vector<NamedServer>>(*servers_);
  NamedServer& server = (*servers)[index];
  if (!addresses.ok() || addresses->empty()) {
    // Addresses from an earlier look-up are still the best guess.
    server.lookup =
        addresses.ok() ? absl::UnavailableError("the name has no address") : addresses.status();
  } else {
    server.replicas.clear();
    for (const std::string& host : *addresses) {
      Endpoint numeric = lookups_[index].endpoint;
      numeric.host = host;
      std::shared_ptr<Replica> replica = Find(*servers, numeric);
      if (replica == nullptr) replica = Find(*servers_, numeric);
      if (replica == nullptr) {
        replica = std::make_shared<Replica>();
        replica->endpoint = numeric;
        replica->named = lookups_[index].endpoint;
        replica->label = addresses->size() == 1 ? server.name : server.name + " (" + host + ")";
        if (driver_.open_channel) replica->channel = driver_.open_channel(*replica);
      }
      if (std::ranges::find(server.replicas, replica) == server.replicas.end()) {
        server.replicas.push_back(std::move(replica));
      }
    }
  }
  servers_ = std::move(servers);
}

}  // namespace tensorwell::client_internal

#include "tensorwell/client/protocol/replica_set.h"

#include <algorithm>
#include <random>
#include <thread>
#include <utility>

namespace tensorwell::client_internal {
namespace {

// Even a call with no time to connect gets one try, and for that it needs an address.
constexpr std::chrono::milliseconds kLeastLookupWait = std::chrono::seconds(2);

std::shared_ptr<Replica> Find(const std::vector<NamedServer>& servers, const std::string& address) {
  for (const NamedServer& server : servers) {
    for (const std::shared_ptr<Replica>& replica : server.replicas) {
      if (replica->address == address) return replica;
    }
  }
  return nullptr;
}

}  // namespace

ReplicaSet::ReplicaSet(const std::vector<Endpoint>& endpoints, RemoteOptions options,
                       Resolver resolver)
    : options_(std::move(options)),
      resolver_(std::move(resolver)),
      rotation_(std::random_device()()) {
  std::vector<NamedServer> servers;
  for (const Endpoint& endpoint : endpoints) {
    servers.push_back({.name = endpoint.ToString(),
                       .lookup = absl::UnavailableError("the name's look-up has no answer")});
    lookups_.push_back({.endpoint = endpoint, .numeric = endpoint.numeric()});
  }
  servers_ = std::make_shared<std::vector<NamedServer>>(std::move(servers));
  for (size_t i = 0; i < lookups_.size(); ++i) {
    if (lookups_[i].numeric) {
      Apply(i, std::vector{endpoints[i].host});
    } else {
      StartLookup(lookups_[i]);
      first_lookups_.push_back(lookups_[i].running);
    }
  }
}

absl::Status ReplicaSet::AwaitFirstLookups(const Cancellation* cancellation) {
  const auto patience = std::max(options_.retry.connect_timeout, kLeastLookupWait);
  // Each thread needs its own copy of a shared_future.
  for (const std::shared_future<Addresses>& lookup : std::vector(first_lookups_)) {
    while (Clock::now() - created_ < patience &&
           lookup.wait_for(kTick) != std::future_status::ready) {
      if (IsCancelled(cancellation)) return CancelledStatus();
    }
  }
  return absl::OkStatus();
}

ReplicaSet::Servers ReplicaSet::Snapshot(Clock::duration max_age) {
  const std::scoped_lock lock(mutex_);
  for (size_t i = 0; i < lookups_.size(); ++i) {
    Lookup& lookup = lookups_[i];
    if (lookup.numeric) continue;
    if (!lookup.running.valid()) {
      if (Clock::now() - lookup.finished > max_age) StartLookup(lookup);
    } else if (lookup.running.wait_for(Clock::duration::zero()) == std::future_status::ready) {
      Apply(i, lookup.running.get());
      lookup.running = {};
      lookup.finished = Clock::now();
    }
  }
  return servers_;
}

void ReplicaSet::StartLookup(Lookup& lookup) const {
  // Detached, as a look-up cannot be cancelled, and nothing should have to wait for one.
  std::packaged_task<Addresses(const std::string&)> task(resolver_);
  lookup.running = task.get_future();
  std::thread(std::move(task), lookup.endpoint.host).detach();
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
      const std::string address = numeric.ToString();
      std::shared_ptr<Replica> replica = Find(*servers, address);
      if (replica == nullptr) replica = Find(*servers_, address);
      if (replica == nullptr) {
        replica = std::make_shared<Replica>();
        replica->address = address;
        replica->label = addresses->size() == 1 ? server.name : server.name + " (" + host + ")";
        replica->channel = OpenChannel(address, lookups_[index].endpoint, options_);
      }
      if (std::ranges::find(server.replicas, replica) == server.replicas.end()) {
        server.replicas.push_back(std::move(replica));
      }
    }
  }
  servers_ = std::move(servers);
}

}  // namespace tensorwell::client_internal

#include "tensorwell/server/scheduler/arrivals.h"

#include <algorithm>
#include <utility>

namespace tensorwell::server {

size_t Arrivals::PlacesOf(const std::string& client) const {
  return std::ranges::count(reading_, client, &Visit::client);
}

bool Arrivals::Enter(Entry entry, bool wait) {
  const std::shared_ptr<Request> request = entry.request;
  std::unique_lock lock(mutex_);
  const bool has_place = reading_.size() < kPlaces && PlacesOf(entry.client) < kPlacesPerClient;
  if (has_place || wait) {
    (has_place ? reading_ : waiting_).push_back({std::move(entry), Clock::now()});
  }
  lock.unlock();
  if (has_place) request->BeginReading();
  return has_place;
}

void Arrivals::Press(const Request& request, Clock::time_point now) {
  std::unique_lock lock(mutex_);
  const auto is_slow = [&](const Visit& v) { return now - v.since >= kPatience; };
  if (std::ranges::none_of(reading_, is_slow) || std::ranges::any_of(reading_, &Visit::pressed)) {
    return;
  }
  const auto waiter =
      std::ranges::find_if(waiting_, [&](const Visit& v) { return v.request.get() == &request; });
  if (waiter == waiting_.end()) return;
  const size_t held = PlacesOf(waiter->client);

  // The newest goes, so that the oldest can finish.
  const auto slow = std::find_if(reading_.rbegin(), reading_.rend(), [&](const Visit& v) {
    const bool helps = held < kPlacesPerClient || v.client == waiter->client;
    return helps && is_slow(v) && (held == 0 || v.may_idle || now - v.since >= stall_timeout_);
  });
  if (slow == reading_.rend()) return;
  const absl::Status reason = absl::UnavailableError(
      "evicted: the request was slow to arrive, and others were waiting to be read; retry shortly");
  slow->pressed = true;
  const std::shared_ptr<Request> victim = slow->request;
  lock.unlock();
  victim->GiveWay(reason);
}

void Arrivals::Leave(const Request& request) {
  std::list<Visit> left;  // Destroyed without the lock.
  std::unique_lock lock(mutex_);
  const auto is_it = [&](const Visit& visit) { return visit.request.get() == &request; };
  const auto place = std::ranges::find_if(reading_, is_it);
  if (place == reading_.end()) {
    const auto turn = std::ranges::find_if(waiting_, is_it);
    if (turn != waiting_.end()) left.splice(left.end(), waiting_, turn);
    return;
  }
  left.splice(left.end(), reading_, place);

  const auto next =
      std::ranges::min_element(waiting_, {}, [&](const Visit& v) { return PlacesOf(v.client); });
  if (next == waiting_.end() || PlacesOf(next->client) >= kPlacesPerClient) return;
  next->since = Clock::now();
  reading_.splice(reading_.end(), waiting_, next);
  const std::shared_ptr<Request> admitted = next->request;
  lock.unlock();
  admitted->BeginReading();
}

}  // namespace tensorwell::server

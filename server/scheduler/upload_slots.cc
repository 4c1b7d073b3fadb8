#include "tensorwell/server/scheduler/upload_slots.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace tensorwell::server {
namespace {

// Every waiting call presses, and each press looks at them all.
constexpr Duration kPressInterval{10};
// Nothing says when a connection closes, so past this many all are forgotten.
constexpr size_t kMostSlowConnections = 4096;

}  // namespace

size_t UploadSlots::GroupSlots(const Visit& visit) const {
  return std::ranges::count_if(
      reading_, [&](const Visit& other) { return other.client.group == visit.client.group; });
}

size_t UploadSlots::ConnectionSlots(const Visit& visit) const {
  return std::ranges::count(reading_, visit.client, &Visit::client);
}

bool UploadSlots::HasRoom(const Visit& visit, Clock::time_point now) const {
  // One that waited for a single eviction is still new.
  const bool is_new = !visit.was_slow && now - visit.since < kGraceTime * 3 / 2;
  const size_t kept = (GroupSlots(visit) > 0 || visit.may_idle ? 1 : 0) +
                      (now < evicting_until_ && !is_new ? 1 : 0);
  return reading_.size() + kept < kSlots && ConnectionSlots(visit) < kSlotsPerConnection;
}

bool UploadSlots::Enter(Entry entry, Clock::time_point now, bool wait) {
  const std::shared_ptr<Request> request = entry.request;
  Visit visit{std::move(entry), now};
  std::unique_lock lock(mutex_);
  visit.was_slow = slow_connections_.contains(visit.client);
  const bool has_place = HasRoom(visit, now);
  if (has_place || wait) (has_place ? reading_ : waiting_).push_back(std::move(visit));
  lock.unlock();
  if (has_place) request->BeginReading();
  return has_place;
}

bool UploadSlots::MayEvict(const Visit& waiter, const Visit& reader, Clock::time_point now) const {
  const size_t own = ConnectionSlots(waiter);
  if (own >= kSlotsPerConnection && reader.client != waiter.client) return false;
  if (reader.may_idle || now - reader.since >= stall_timeout_) return true;
  // Otherwise long uploads would evict each other in turn, and none would finish.
  const size_t held = GroupSlots(waiter);
  return held == 0 || (own == 0 && !waiter.was_slow && GroupSlots(reader) >= held);
}

void UploadSlots::EvictSlow(Clock::time_point now) {
  std::unique_lock lock(mutex_);
  if (now < next_press_ || std::ranges::any_of(reading_, &Visit::pressed)) return;
  next_press_ = now + kPressInterval;

  // The newest of the largest group goes, so that the oldest can finish.
  Visit* slow = nullptr;
  for (Visit& reader : reading_) {
    const auto may_evict = [&](const Visit& waiter) { return MayEvict(waiter, reader, now); };
    if (now - reader.since >= kGraceTime && std::ranges::any_of(waiting_, may_evict) &&
        (slow == nullptr || GroupSlots(reader) >= GroupSlots(*slow))) {
      slow = &reader;
    }
  }
  if (slow == nullptr) return;
  const absl::Status reason = absl::UnavailableError(
      "evicted: the request was slow to arrive, and others were waiting to be read; retry shortly");
  if (slow_connections_.size() >= kMostSlowConnections) slow_connections_.clear();
  slow_connections_.insert(slow->client);
  slow->pressed = true;
  evicting_until_ = now + 2 * kGraceTime;
  const std::shared_ptr<Request> victim = slow->request;
  lock.unlock();
  victim->GiveWay(reason);
}

UploadSlots::Visits::iterator UploadSlots::NextWaiter(Clock::time_point now) {
  const bool evicting = now < evicting_until_;
  auto next = waiting_.end();
  std::tuple<size_t, size_t, bool> best;
  for (auto waiter = waiting_.begin(); waiter != waiting_.end(); ++waiter) {
    if (!HasRoom(*waiter, now)) continue;
    const std::tuple rank(GroupSlots(*waiter), ConnectionSlots(*waiter),
                          evicting && waiter->was_slow);
    if (next == waiting_.end() || rank < best || (rank == best && evicting)) {
      next = waiter;
      best = rank;
    }
  }
  return next;
}

void UploadSlots::Leave(const Request& request, Clock::time_point now) {
  Visits left;  // Destroyed without the lock.
  std::unique_lock lock(mutex_);
  const auto is_it = [&](const Visit& visit) { return visit.request.get() == &request; };
  const auto place = std::ranges::find_if(reading_, is_it);
  if (place == reading_.end()) {
    const auto turn = std::ranges::find_if(waiting_, is_it);
    if (turn != waiting_.end()) left.splice(left.end(), waiting_, turn);
    return;
  }
  if (!place->pressed) slow_connections_.erase(place->client);
  left.splice(left.end(), reading_, place);

  for (auto next = NextWaiter(now); next != waiting_.end(); next = NextWaiter(now)) {
    next->since = now;
    reading_.splice(reading_.end(), waiting_, next);
    std::shared_ptr<Request> admitted = next->request;
    lock.unlock();
    std::exchange(admitted, nullptr)->BeginReading();
    lock.lock();
  }
}

}  // namespace tensorwell::server

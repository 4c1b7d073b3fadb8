#include "tensorwell/server/scheduler/upload_slots.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace tensorwell::server {
namespace {

// Every waiting call calls EvictSlow, which looks at them all, so most of those calls do nothing.
constexpr Duration kSlowCheckInterval{10};
// Nothing says when a connection closes, so the set of slow ones is cleared at this size.
constexpr size_t kMostSlowConnections = 4096;

}  // namespace

size_t UploadSlots::GroupSlots(const Upload& upload) const {
  return std::ranges::count_if(
      reading_, [&](const Upload& other) { return other.client.group == upload.client.group; });
}

size_t UploadSlots::ConnectionSlots(const Upload& upload) const {
  return std::ranges::count(reading_, upload.client, &Upload::client);
}

bool UploadSlots::HasRoom(const Upload& upload, Clock::time_point now) const {
  // A request that has waited through just one eviction still counts as new.
  const bool is_new = !upload.was_slow && now - upload.since < kGraceTime * 3 / 2;
  const size_t kept = (GroupSlots(upload) > 0 || upload.may_idle ? 1 : 0) +
                      (now < evicting_until_ && !is_new ? 1 : 0);
  return reading_.size() + kept < kSlots && ConnectionSlots(upload) < kSlotsPerConnection;
}

bool UploadSlots::Enter(Entry entry, Clock::time_point now, bool wait) {
  const std::shared_ptr<Request> request = entry.request;
  Upload upload{std::move(entry), now};
  std::unique_lock lock(mutex_);
  upload.was_slow = slow_connections_.contains(upload.client);
  const bool has_slot = HasRoom(upload, now);
  if (has_slot || wait) (has_slot ? reading_ : waiting_).push_back(std::move(upload));
  lock.unlock();
  if (has_slot) request->BeginReading();
  return has_slot;
}

bool UploadSlots::MayEvict(const Upload& waiter, const Upload& reader,
                           Clock::time_point now) const {
  const size_t own = ConnectionSlots(waiter);
  if (own >= kSlotsPerConnection && reader.client != waiter.client) return false;
  if (reader.may_idle || now - reader.since >= stall_timeout_) return true;
  // Only a waiter that holds less may evict. Otherwise long uploads would evict each other in turn,
  // and none would finish.
  const size_t held = GroupSlots(waiter);
  return held == 0 || (own == 0 && !waiter.was_slow && GroupSlots(reader) >= held);
}

void UploadSlots::EvictSlow(Clock::time_point now) {
  std::unique_lock lock(mutex_);
  if (now < next_check_ || std::ranges::any_of(reading_, &Upload::evicted)) return;
  next_check_ = now + kSlowCheckInterval;

  // The newest of the largest group goes, so that the oldest can finish.
  Upload* slow = nullptr;
  for (Upload& reader : reading_) {
    const auto may_evict = [&](const Upload& waiter) { return MayEvict(waiter, reader, now); };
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
  slow->evicted = true;
  evicting_until_ = now + 2 * kGraceTime;
  const std::shared_ptr<Request> victim = slow->request;
  lock.unlock();
  victim->OnTooSlow(reason);
}

UploadSlots::Uploads::iterator UploadSlots::NextWaiter(Clock::time_point now) {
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
  Uploads left;  // Destroyed without the lock.
  std::unique_lock lock(mutex_);
  const auto is_it = [&](const Upload& upload) { return upload.request.get() == &request; };
  const auto slot = std::ranges::find_if(reading_, is_it);
  if (slot == reading_.end()) {
    const auto turn = std::ranges::find_if(waiting_, is_it);
    if (turn != waiting_.end()) left.splice(left.end(), waiting_, turn);
    return;
  }
  if (!slot->evicted) slow_connections_.erase(slot->client);
  left.splice(left.end(), reading_, slot);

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

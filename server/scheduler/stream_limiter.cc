#include "tensorwell/server/scheduler/stream_limiter.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "tensorwell/core/number.h"

namespace tensorwell::server {
namespace {

uint64_t Places(const StreamState& stream) { return stream.counted ? 1 : 0; }
uint64_t Reservations(const StreamState& stream) { return stream.reservation.bytes() > 0 ? 1 : 0; }
uint64_t Threads(const StreamState& stream) {
  return stream.has_own_thread && stream.status.ok() ? 1 : 0;
}
uint64_t Memory(const StreamState& stream) { return stream.memory_bytes(); }

Claim ClaimOf(const StreamState& stream, uint64_t amount) {
  return {stream.client->group.get(), stream.client.get(), amount};
}

uint64_t Budgeted(uint64_t bytes) { return bytes <= kUnbudgetedBytes ? 0 : bytes; }

}  // namespace

absl::Status StreamLimiter::Enter(StreamState& stream) {
  StreamState* victim = nullptr;
  if (counted_ >= limits_.max_streams) {
    const Limit limit{"max-streams", std::to_string(limits_.max_streams)};
    victim = TakePlace(stream, Places, limit);
    if (victim == nullptr) return Overloaded(limit);
  }
  if (auto lease = budget_.Take(Budget::Use::kReservation, kReservedBlocks * kSmallBlockBytes)) {
    stream.reservation = *std::move(lease);
  } else {
    if (victim == nullptr) victim = TakePlace(stream, Reservations, MemoryLimit());
    if (victim == nullptr) return Overloaded(MemoryLimit());
    stream.reservation = std::move(victim->reservation);
  }
  stream.place = streams_.insert(streams_.end(), stream.shared_from_this());
  stream.silent_since = Clock::now();
  stream.counted = true;
  ++counted_;
  return absl::OkStatus();
}

void StreamLimiter::Leave(StreamState& stream) {
  if (std::exchange(stream.counted, false)) --counted_;
}

void StreamLimiter::Close(StreamState& stream) { streams_.erase(stream.place); }

absl::StatusOr<bool> StreamLimiter::Charge(StreamState& stream, uint64_t task_bytes,
                                           uint64_t sink_bytes) {
  for (const auto& [lease, bytes] : {std::pair(&stream.task_memory, Budgeted(task_bytes)),
                                     std::pair(&stream.sink_memory, Budgeted(sink_bytes))}) {
    while (!budget_.Resize(*lease, bytes)) {
      const uint64_t wanted = bytes - lease->bytes();
      const uint64_t free = budget_.free_bytes(Budget::Use::kParameters);
      if (free >= wanted) continue;  // A block has just come back.
      if (FreeMemory(stream, wanted, free)) return false;
      return Overloaded(MemoryLimit());
    }
  }
  return true;
}

void StreamLimiter::MakeRoomForBlock(StreamState& stream, uint64_t bytes) {
  if (bytes <= kSmallBlockBytes ||
      budget_.BlockUse(stream.client->borrowed(), bytes) != Budget::Use::kPriorityBlocks) {
    return;
  }
  const uint64_t free = budget_.free_bytes(Budget::Use::kReservation);
  // Evict only if one stream holds most of the memory. Otherwise small blocks will do.
  const auto hogs = [&](const StreamPtr& other) {
    return other->task_memory.bytes() > Budget::SharedBytes(limits_) / 2;
  };
  if (free < bytes && std::ranges::any_of(streams_, hogs)) FreeMemory(stream, bytes, free);
}

absl::Status StreamLimiter::MakeRoomForThread(StreamState& stream) {
  uint64_t running = 0;
  for (const StreamPtr& other : streams_) running += Threads(*other);
  if (running < limits_.max_heavy_streams) return absl::OkStatus();
  const Limit limit{"max-heavy-streams", std::to_string(limits_.max_heavy_streams)};
  return TakePlace(stream, Threads, limit) == nullptr ? Overloaded(limit) : absl::OkStatus();
}

bool StreamLimiter::FreeMemory(const StreamState& asker, uint64_t wanted, uint64_t free) {
  for (const StreamPtr& other : streams_) free += other->evicted ? Memory(*other) : 0;
  return free >= wanted || Displace(MeasureHoldings(Memory), ClaimOf(asker, wanted), wanted - free,
                                    MemoryLimit()) != nullptr;
}

StreamLimiter::Holdings StreamLimiter::MeasureHoldings(Measure measure) const {
  const Clock::time_point now = Clock::now();
  Holdings holdings;
  for (const StreamPtr& stream : streams_) {
    if (stream->evicted) continue;
    holdings.streams.push_back(stream.get());
    Claim& claim = holdings.claims.emplace_back(ClaimOf(*stream, measure(*stream)));
    if (stream->silent_since) claim.activity = Inactivity(*stream->silent_since, now);
  }
  return holdings;
}

StreamState* StreamLimiter::TakePlace(const StreamState& asker, Measure measure,
                                      const Limit& limit) {
  const Holdings holdings = MeasureHoldings(measure);
  const std::optional<size_t> silent = ChooseInactive(holdings.claims, ClaimOf(asker, 1));
  if (!silent) return Displace(holdings, ClaimOf(asker, 1), 1, limit);
  Evict(*holdings.streams[*silent], "this call had sent no request, the server was at its", limit);
  return holdings.streams[*silent];
}

StreamState* StreamLimiter::Displace(const Holdings& holdings, const Claim& wanted,
                                     uint64_t shortfall, const Limit& limit) {
  StreamState* last = nullptr;
  for (const size_t victim : ChooseVictims(holdings.claims, wanted, shortfall)) {
    last = holdings.streams[victim];
    Evict(*last, "this client held more than its share of the server's", limit);
  }
  return last;
}

void StreamLimiter::Evict(StreamState& victim, std::string_view cause, const Limit& limit) {
  const absl::Status reason = TagWithLimit(
      limit.flag, absl::UnavailableError(absl::StrFormat(
                      "evicted: %s --%s of %s, and another needed room; resume shortly", cause,
                      limit.flag, limit.value)));
  Leave(victim);
  evict_(victim, reason);
}

StreamLimiter::Limit StreamLimiter::MemoryLimit() const {
  return {"memory-budget", FormatByteCount(limits_.memory_budget)};
}

absl::Status StreamLimiter::Overloaded(const Limit& limit) {
  return TagWithLimit(limit.flag,
                      absl::UnavailableError(absl::StrFormat(
                          "the server is at its --%s of %s; retry shortly, or raise the flag",
                          limit.flag, limit.value)));
}

}  // namespace tensorwell::server

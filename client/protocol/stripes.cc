#include "tensorwell/client/protocol/stripes.h"

#include <algorithm>

#include "tensorwell/core/spec/operand.h"

namespace tensorwell::client_internal {
namespace {

constexpr uint64_t kMiB = uint64_t{1} << 20;

constexpr uint64_t kMinStripeBytes = 2 * kMiB;
constexpr uint64_t kMaxVisitedStripeBytes = 8 * kMiB;
constexpr uint64_t kMaxFilledStripeBytes = 64 * kMiB;
// While only one replica is up: long enough to cost nothing, and short enough for others to rejoin.
constexpr uint64_t kLoneStripeBytes = 256 * kMiB;
// About what it takes to make a byte and send it, in Cost's units.
constexpr uint64_t kWorkPerSentByte = 4;

// What every request for this window has a server read and compile.
uint64_t ArrayBytes(const Reader& reader) {
  uint64_t bytes = 0;
  for (const AxisSlice& axis : reader.window()) {
    if (axis.indices) bytes += axis.indices->values().size_bytes();
  }
  internal::ForEachParameterTensor(reader.generator().spec(), [&](const ParameterTensor& tensor) {
    bytes += tensor.values().size_bytes();
  });
  return bytes;
}

// Every stream repeats any set-up, such as a whole permutation or a sorted row.
bool IsWorthCutting(const TransferItem& item, uint64_t stripe_bytes) {
  const auto work_for_last = [&](uint64_t bytes) {
    return item.reader->cost(item.RangeOf(item.end - bytes, item.end)).work;
  };
  return !item.reader->sequential() &&
         work_for_last(item.reader->dtype().size()) <= work_for_last(stripe_bytes) / 2;
}

// A server goes on from one such item to the next, but another would start the tensor or a long row
// again.
bool SharesSetUp(const TransferItem& before, const TransferItem& item, uint64_t stripe_bytes) {
  const Reader& reader = *item.reader;
  return &reader.generator().spec() == &before.reader->generator().spec() &&
         (reader.sequential() || reader.cost({0, 1}).work > kWorkPerSentByte * stripe_bytes);
}

Place CutAfter(std::span<const TransferItem> items, Place start, uint64_t bytes) {
  uint64_t taken = 0;
  for (Place at = start; at.item < items.size(); at = StartOf(items, at.item + 1)) {
    const TransferItem& item = items[at.item];
    // Every stream sends the parameters again.
    bytes = std::max(bytes, 16 * ArrayBytes(*item.reader));
    const uint64_t left = item.end - at.offset;
    uint64_t room = bytes - taken;
    if (left <= room) {
      taken += left;
      continue;
    }
    if (at != start && room < kMinStripeBytes) return at;
    room -= room % item.reader->dtype().size();
    if (room > 0 && IsWorthCutting(item, room)) return {at.item, at.offset + room};
    return at != start ? at : StartOf(items, at.item + 1);
  }
  return StartOf(items, items.size());
}

}  // namespace

uint64_t StripeBytes(uint64_t total_bytes, size_t usable_replicas, bool is_visited) {
  if (usable_replicas <= 1) return kLoneStripeBytes;
  const uint64_t most = is_visited
                            ? std::min(kMaxWaitingBytes / usable_replicas, kMaxVisitedStripeBytes)
                            : kMaxFilledStripeBytes;
  return std::max(std::min(most, total_bytes / (2 * usable_replicas)), kMinStripeBytes);
}

Place EndOfStripe(std::span<const TransferItem> items, Place start, uint64_t bytes) {
  Place end = CutAfter(items, start, bytes);
  while (end.item < items.size() && end == StartOf(items, end.item) &&
         SharesSetUp(items[end.item - 1], items[end.item], bytes)) {
    end = StartOf(items, end.item + 1);
  }
  return end;
}

}  // namespace tensorwell::client_internal

#include "tensorwell/client/protocol/transfer.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "tensorwell/client/protocol/batch_query.h"
#include "tensorwell/client/protocol/failure.h"
#include "tensorwell/client/protocol/messages.h"
#include "tensorwell/client/protocol/supervisor.h"
#include "tensorwell/core/status.h"

namespace tensorwell::client_internal {
namespace {

constexpr uint64_t kMaxChunkBytes = uint64_t{4} << 20;
constexpr uint64_t kBookkeepingBytesPerChunk = 64;

// Some of one item's bytes, in a response.
struct Part {
  size_t item = 0;
  Extent extent;
};

// A response that has passed its checks.
struct Arrival {
  std::vector<Part> parts;
  std::vector<std::byte> data;  // The parts' bytes, end to end.

  uint64_t footprint() const {
    return data.capacity() + parts.capacity() * sizeof(Part) + kBookkeepingBytesPerChunk;
  }
};

// A call for the start of what is left of a stripe: GenerateTensor, or with `batch`,
// GenerateTensors.
struct Stream {
  CallId id = 0;
  std::unique_ptr<BatchQuery> batch = {};
  std::shared_ptr<const Query> query = {};
  size_t first_item = 0;
  uint64_t batch_work = 0;  // For a chunk of each of its items.
  Place end = {};
  bool header_checked = false;  // Of the item that is next.
};

// Consecutive bytes that one stream at a time works on.
struct Stripe {
  Place next;  // All before it has arrived, and passed its checksum.
  Place end;
  Stream stream = {};  // Its id is 0 between streams.
  std::deque<Arrival> waiting = {};

  bool complete() const { return next == end; }
};

// Cuts the items into stripes as replicas fall idle, so a faster replica takes more of them. Even
// an empty item is asked for, so that a missing server or a bad token is never hidden.
class Transfer {
 public:
  Transfer(ReplicaSet& replicas, std::span<const TransferItem> items,
           const BatchChunkVisitor* visitor, const CallOptions& options)
      : items_(items),
        visitor_(visitor),
        options_(options),
        supervisor_(replicas, options.cancellation),
        unassigned_(StartOf(items, 0)) {
    for (const TransferItem& item : items) {
      total_bytes_ += std::min(item.end - item.begin, UINT64_MAX - total_bytes_);
    }
    AddStripe();
  }

  absl::Status Run() {
    while (!stripes_.empty() || unassigned_.item < items_.size()) {
      TW_RETURN_IF_ERROR(Assign());
      TW_ASSIGN_OR_RETURN(const Supervisor::Event event, supervisor_.Next());
      if (event.kind != Supervisor::Event::kNothing) TW_RETURN_IF_ERROR(Handle(event));
      TW_RETURN_IF_ERROR(Deliver());
      if (options_.progress) options_.progress(done_bytes_);
    }
    supervisor_.Drain();
    return absl::OkStatus();
  }

 private:
  // Where the stripe's bytes of this item end.
  uint64_t EndIn(const Stripe& stripe, size_t item) const {
    return item == stripe.end.item ? stripe.end.offset : items_[item].end;
  }

  // The place after all of those.
  Place After(const Stripe& stripe, size_t item) const {
    return std::min(stripe.end, StartOf(items_, item + 1));
  }

  // The most work that a server can have to do before it sends the stripe's next chunk.
  uint64_t WorkForChunk(const Stripe& stripe) const {
    if (stripe.stream.batch) return stripe.stream.batch_work;
    return WorkForChunk(stripe, stripe.next);
  }

  uint64_t WorkForChunk(const Stripe& stripe, Place at) const {
    const auto [index, offset] = at;
    const TransferItem& item = items_[index];
    const uint64_t bytes = std::min(EndIn(stripe, index) - offset, kMaxChunkBytes);
    return item.reader->cost(item.RangeOf(offset, offset + bytes)).work;
  }

  void AddStripe() {
    const Place start = unassigned_;
    const uint64_t bytes =
        StripeBytes(total_bytes_, supervisor_.usable_count(), visitor_ != nullptr);
    unassigned_ = supervisor_.replica_count() == 1 ? StartOf(items_, items_.size())
                                                   : EndOfStripe(items_, start, bytes);
    stripes_.push_back({.next = start, .end = unassigned_});
  }

  Range RangeFrom(const Stripe& stripe, Place at) const {
    return items_[at.item].RangeOf(at.offset, EndIn(stripe, at.item));
  }

  // False if there is only one item to ask for.
  bool OpenBatch(Stripe& stripe, Supervisor::Peer& peer) {
    if (After(stripe, stripe.next.item) == stripe.end) return false;
    auto batch = std::make_unique<BatchQuery>();
    Place at = stripe.next;
    uint64_t work = 0;
    while (at != stripe.end && batch->item_count() < max_batch_items_ &&
           batch->Add(*items_[at.item].reader, RangeFrom(stripe, at))) {
      work += std::min(WorkForChunk(stripe, at), UINT64_MAX - work);
      at = After(stripe, at.item);
    }
    if (batch->item_count() < 2) return false;
    const CallId id = supervisor_.Open(peer, Method::kGenerateTensors,
                                       batch->Request(supervisor_.delivery()), work);
    stripe.stream = {.id = id,
                     .batch = std::move(batch),
                     .first_item = stripe.next.item,
                     .batch_work = work,
                     .end = at};
    return true;
  }

  absl::Status Open(Stripe& stripe, Supervisor::Peer& peer) {
    if (!Supervisor::IsOlder(peer) && OpenBatch(stripe, peer)) return absl::OkStatus();
    const Reader& reader = *items_[stripe.next.item].reader;
    if (last_query_ == nullptr || &last_query_->reader() != &reader) {
      TW_ASSIGN_OR_RETURN(Query query, Query::Create(reader));
      last_query_ = std::make_shared<Query>(std::move(query));
    }
    const Range range = RangeFrom(stripe, stripe.next);
    stripe.stream = {.query = last_query_, .end = After(stripe, stripe.next.item)};
    stripe.stream.id = supervisor_.Open(peer, Method::kGenerateTensor,
                                        last_query_->GenerateRequest(range, supervisor_.delivery()),
                                        WorkForChunk(stripe));
    last_query_->Anticipate(range);
    return absl::OkStatus();
  }

  // The first stripe always moves, as all the others wait for it.
  bool MayMove(const Stripe& stripe) const {
    return &stripe == &stripes_.front() || waiting_bytes_ < kMaxWaitingBytes;
  }

  absl::Status Assign() {
    for (Stripe& stripe : stripes_) {
      if (stripe.complete() || !MayMove(stripe)) continue;
      if (const CallId id = stripe.stream.id; id != 0) {
        if (supervisor_.Paused(id)) supervisor_.Read(id, WorkForChunk(stripe));
        continue;
      }
      // The first stripe cannot wait for an idle replica: all may be paused on later ones.
      const size_t max_streams = &stripe == &stripes_.front() ? SIZE_MAX : 0;
      if (Supervisor::Peer* peer = supervisor_.Pick(max_streams)) {
        TW_RETURN_IF_ERROR(Open(stripe, *peer));
      }
    }
    while (unassigned_.item < items_.size() && waiting_bytes_ < kMaxWaitingBytes) {
      Supervisor::Peer* idle = supervisor_.Pick(0);
      if (idle == nullptr) break;
      AddStripe();
      TW_RETURN_IF_ERROR(Open(stripes_.back(), *idle));
    }
    return absl::OkStatus();
  }

  absl::Status Handle(const Supervisor::Event& event) {
    Stripe& stripe =
        *std::ranges::find(stripes_, event.stream, [](const Stripe& s) { return s.stream.id; });
    if (event.kind == Supervisor::Event::kLost) {
      stripe.stream = {};
      return absl::OkStatus();
    }
    if (event.kind == Supervisor::Event::kRefused) {
      return Renegotiate(std::exchange(stripe.stream, {}), event.refusal);
    }
    absl::StatusOr<Chunk> chunk =
        stripe.stream.batch ? ParseBatchChunk(event.message) : ParseChunk(event.message);
    if (chunk.ok() && chunk->heartbeat) {
      supervisor_.Beat(event.stream);
    } else if (const absl::Status status = chunk.ok() ? Receive(stripe, *chunk) : chunk.status();
               !status.ok()) {
      return supervisor_.Reject(std::exchange(stripe.stream, {}).id, status);
    } else {
      supervisor_.Accept(event.stream);
      if (stripe.next == stripe.stream.end) supervisor_.Close(std::exchange(stripe.stream, {}).id);
    }
    return absl::OkStatus();
  }

  // Finds another way to ask for a batch that was refused, if one could help.
  absl::Status Renegotiate(const Stream& stream, const absl::Status& refusal) {
    const std::optional<absl::Status> of_item = stream.batch->NameItem(refusal);
    // This client has checked every recipe, so a server that finds one invalid does not know it.
    if (Judge(refusal, false) == Verdict::kElsewhere ||
        (of_item && absl::IsInvalidArgument(refusal))) {
      supervisor_.Withdraw(stream.id, /*peer_is_older=*/true);
    } else if (absl::IsResourceExhausted(refusal) && !of_item) {
      max_batch_items_ = std::min(max_batch_items_, stream.batch->item_count() / 2);
      supervisor_.Withdraw(stream.id, /*peer_is_older=*/false);
    } else {
      return supervisor_.Reject(stream.id, of_item.value_or(refusal));
    }
    return absl::OkStatus();
  }

  // Checks that `extent` is what comes at `at`, and moves on.
  absl::Status Pass(Stripe& stripe, const Extent& extent, Place& at,
                    std::vector<Part>& parts) const {
    const uint64_t end = EndIn(stripe, at.item);
    TW_RETURN_IF_ERROR(
        CheckChunkPlace(extent, at.offset, end, items_[at.item].reader->dtype().size()));
    if (extent.byte_count > 0) parts.push_back({at.item, extent});
    at.offset += extent.byte_count;
    stripe.stream.header_checked = at.offset < end;
    if (at.offset == end) at = After(stripe, at.item);
    return absl::OkStatus();
  }

  // Checks all but the data, lists its parts, and gives the place after them.
  absl::StatusOr<Place> Locate(Stripe& stripe, const Chunk& chunk, std::vector<Part>& parts) const {
    const Stream& stream = stripe.stream;
    Place at = stripe.next;
    if (!stream.batch) {
      if (!stream.header_checked) {
        if (!chunk.header) return absl::DataLossError("the first response has no header");
        TW_RETURN_IF_ERROR(stream.query->CheckHeader(*chunk.header));
      }
      TW_RETURN_IF_ERROR(Pass(stripe, {chunk.byte_offset, chunk.data_bytes}, at, parts));
      return at;
    }
    uint64_t bytes_left = chunk.data_bytes;
    for (const std::string& piece : chunk.batch_pieces) {
      if (at == stream.end) return absl::DataLossError("a response goes on past the last tensor");
      TW_ASSIGN_OR_RETURN(
          const Extent extent,
          stream.batch->ReadPiece(piece, at.item - stream.first_item, !stream.header_checked));
      if (extent.byte_count > bytes_left) return Malformed();
      bytes_left -= extent.byte_count;
      TW_RETURN_IF_ERROR(Pass(stripe, extent, at, parts));
    }
    if (chunk.batch_pieces.empty() || bytes_left != 0) return Malformed();
    return at;
  }

  std::span<std::byte> Destination(const Part& part) const {
    const TransferItem& item = items_[part.item];
    return item.out.subspan(part.extent.byte_offset - item.begin, part.extent.byte_count);
  }

  absl::Status Receive(Stripe& stripe, Chunk& chunk) {
    Arrival arrival = TakeSpare();
    TW_ASSIGN_OR_RETURN(const Place after, Locate(stripe, chunk, arrival.parts));
    chunk.byte_offset = stripe.next.offset;
    if (visitor_ == nullptr && arrival.parts.size() == 1) {
      TW_RETURN_IF_ERROR(CopyChunkData(chunk, Destination(arrival.parts[0])));
    } else {
      arrival.data.reserve(chunk.data_bytes);
      arrival.data.resize(chunk.data_bytes);
      TW_RETURN_IF_ERROR(CopyChunkData(chunk, arrival.data));
      if (visitor_ == nullptr) Scatter(arrival);
    }
    stripe.next = after;
    if (visitor_ == nullptr) {
      done_bytes_ += chunk.data_bytes;
      spares_.push_back(std::move(arrival));
    } else {
      waiting_bytes_ += arrival.footprint();
      stripe.waiting.push_back(std::move(arrival));
    }
    return absl::OkStatus();
  }

  void Scatter(const Arrival& arrival) const {
    const std::byte* next = arrival.data.data();
    for (const Part& part : arrival.parts) {
      std::copy_n(next, part.extent.byte_count, Destination(part).data());
      next += part.extent.byte_count;
    }
  }

  absl::Status Visit(Arrival& arrival) {
    size_t start = 0;
    for (const auto& [item, extent] : arrival.parts) {
      if (IsCancelled(options_.cancellation)) return CancelledStatus();
      // A visitor may read elements in place. What lies before this part has had its turn.
      const size_t aligned = start - start % alignof(std::max_align_t);
      std::byte* const data = arrival.data.data() + aligned;
      if (aligned != start) std::memmove(data, arrival.data.data() + start, extent.byte_count);
      TW_RETURN_IF_ERROR((*visitor_)(item, extent.byte_offset, {data, extent.byte_count}));
      start += extent.byte_count;
    }
    done_bytes_ += start;
    return absl::OkStatus();
  }

  // Visits what is next in order, and forgets stripes that are done with.
  absl::Status Deliver() {
    while (!stripes_.empty()) {
      for (auto& waiting = stripes_.front().waiting; !waiting.empty(); waiting.pop_front()) {
        TW_RETURN_IF_ERROR(Visit(waiting.front()));
        waiting_bytes_ -= waiting.front().footprint();
        spares_.push_back(std::move(waiting.front()));
      }
      if (!stripes_.front().complete()) break;
      stripes_.pop_front();
    }
    if (visitor_ == nullptr) std::erase_if(stripes_, [](const Stripe& s) { return s.complete(); });
    return absl::OkStatus();
  }

  Arrival TakeSpare() {
    if (spares_.empty()) return {};
    Arrival spare = std::move(spares_.back());
    spares_.pop_back();
    spare.parts.clear();
    return spare;
  }

  const std::span<const TransferItem> items_;
  const BatchChunkVisitor* const visitor_;
  const CallOptions& options_;

  Supervisor supervisor_;
  std::deque<Stripe> stripes_;  // In order. They cover what is left before `unassigned_`.
  Place unassigned_;
  size_t max_batch_items_ = kMaxBatchItems;  // Halved whenever a batch is too much for a server.
  std::shared_ptr<Query> last_query_;        // Stripes of one item share it.
  uint64_t total_bytes_ = 0;
  uint64_t done_bytes_ = 0;
  uint64_t waiting_bytes_ = 0;
  std::vector<Arrival> spares_;
};

}  // namespace

absl::Status TransferItems(ReplicaSet& replicas, std::span<const TransferItem> items,
                           const BatchChunkVisitor* visitor, const CallOptions& options) {
  if (items.empty()) return absl::OkStatus();
  TW_RETURN_IF_ERROR(replicas.AwaitFirstLookups(options.cancellation));
  return Transfer(replicas, items, visitor, options).Run();
}

}  // namespace tensorwell::client_internal

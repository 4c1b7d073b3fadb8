#include "tensorwell/client/protocol/transfer.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "tensorwell/client/protocol/failure.h"
#include "tensorwell/client/protocol/request.h"
#include "tensorwell/client/protocol/responses.h"
#include "tensorwell/core/status.h"

namespace tensorwell::client_internal {
namespace {

constexpr uint64_t kMaxChunkBytes = uint64_t{4} << 20;
constexpr uint64_t kBookkeepingBytesPerChunk = 256;

// Some of one item's bytes, in a response.
struct Part {
  size_t item = 0;
  Extent extent;
};

// A response that has passed its checks.
struct CheckedResponse {
  std::vector<Part> parts;
  std::span<const std::byte> data;    // The parts' bytes, end to end: in `copy`, or in the message.
  std::shared_ptr<const void> owner;  // Of that message.
  std::vector<std::byte> copy;

  uint64_t footprint() const {
    return std::max(data.size(), copy.capacity()) + parts.capacity() * sizeof(Part) +
           kBookkeepingBytesPerChunk;
  }
};

// A call for the start of what is left of a stripe.
struct StripeCall {
  CallId id = 0;
  CallRequest request;
  size_t first_item = 0;
  Place end = {};
  uint64_t batch_work = 0;      // For a chunk of each of its items.
  bool header_checked = false;  // Of the item that is next.
};

// Consecutive bytes that one call at a time works on.
struct Stripe {
  Place next;  // All before it has arrived, and passed its checksum.
  Place end;
  std::optional<StripeCall> call = {};
  std::deque<CheckedResponse> waiting = {};

  bool complete() const { return next == end; }
};

// Cuts the items into stripes as replicas fall idle, so a faster replica takes more of them. Even
// an empty item is asked for, so that a missing server or a bad token is never hidden.
class Transfer final : public Session {
 public:
  Transfer(ReplicaSet& replicas, const RemoteOptions& options, Network& network,
           std::span<const TransferItem> items, TransferVisitor visitor)
      : Session(replicas, options, network),
        items_(items),
        visitor_(std::move(visitor)),
        unassigned_(StartOf(items, 0)) {
    for (const TransferItem& item : items) {
      total_bytes_ += std::min(item.end - item.begin, UINT64_MAX - total_bytes_);
    }
  }

  bool complete() const override { return stripes_.empty() && unassigned_.item == items_.size(); }
  uint64_t done_bytes() const override { return done_bytes_; }
  uint64_t total_bytes() const override { return total_bytes_; }

 private:
  // Where the stripe's bytes of this item end.
  uint64_t EndIn(const Stripe& stripe, size_t item) const {
    return item == stripe.end.item ? stripe.end.offset : items_[item].end;
  }

  // The place after all of those.
  Place After(const Stripe& stripe, size_t item) const {
    return std::min(stripe.end, StartOf(items_, item + 1));
  }

  Range RangeFrom(const Stripe& stripe, Place at) const {
    return items_[at.item].RangeOf(at.offset, EndIn(stripe, at.item));
  }

  // The most work that a server can have to do before it sends the stripe's next chunk.
  uint64_t WorkForChunk(const Stripe& stripe) const {
    if (stripe.call->request.is_batch()) return stripe.call->batch_work;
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
    const uint64_t bytes = StripeBytes(total_bytes_, supervisor().usable_count(), bool{visitor_});
    unassigned_ = supervisor().replica_count() == 1 ? StartOf(items_, items_.size())
                                                    : EndOfStripe(items_, start, bytes);
    stripes_.push_back({.next = start, .end = unassigned_});
  }

  // Asks for as many of the stripe's items as one request can hold.
  absl::Status Open(Stripe& stripe, Supervisor::ReplicaState& replica) {
    const size_t first = stripe.next.item;
    StripeCall& call = stripe.call.emplace(
        StripeCall{.request = CallRequest(*items_[first].reader, RangeFrom(stripe, stripe.next)),
                   .first_item = first,
                   .end = After(stripe, first),
                   .batch_work = WorkForChunk(stripe, stripe.next)});
    while (call.end != stripe.end && call.request.item_count() < max_batch_items_ &&
           call.request.Add(*items_[call.end.item].reader, RangeFrom(stripe, call.end))) {
      call.batch_work += std::min(WorkForChunk(stripe, call.end), UINT64_MAX - call.batch_work);
      call.end = After(stripe, call.end.item);
    }
    TW_ASSIGN_OR_RETURN(std::string request, call.request.Encode(supervisor().delivery()));
    const Method method =
        call.request.is_batch() ? Method::kGenerateTensors : Method::kGenerateTensor;
    call.id = supervisor().Open(replica, method, std::move(request), call.batch_work);
    return absl::OkStatus();
  }

  absl::Status StartCalls() override {
    for (Stripe& stripe : stripes_) {
      // The first stripe always moves, as all the others wait for it.
      const bool is_first = &stripe == &stripes_.front();
      if (stripe.complete() || (!is_first && waiting_bytes_ >= kMaxWaitingBytes)) continue;
      if (stripe.call) {
        const CallId id = stripe.call->id;
        if (supervisor().Paused(id)) supervisor().Read(id, WorkForChunk(stripe));
        continue;
      }
      // It cannot wait for an idle replica either: all may be paused on later ones.
      if (Supervisor::ReplicaState* replica = supervisor().Pick(is_first ? SIZE_MAX : 0)) {
        TW_RETURN_IF_ERROR(Open(stripe, *replica));
      }
    }
    while (unassigned_.item < items_.size() && waiting_bytes_ < kMaxWaitingBytes) {
      Supervisor::ReplicaState* idle = supervisor().Pick(0);
      if (idle == nullptr) break;
      AddStripe();
      TW_RETURN_IF_ERROR(Open(stripes_.back(), *idle));
    }
    return absl::OkStatus();
  }

  Stripe& StripeOf(CallId id) {
    return *std::ranges::find_if(stripes_,
                                 [id](const Stripe& s) { return s.call && s.call->id == id; });
  }

  void OnLost(CallId id) override { StripeOf(id).call.reset(); }

  absl::Status OnRefused(CallId id, const absl::Status& refusal) override {
    const CallRequest request = std::move(StripeOf(id).call->request);
    OnLost(id);
    const std::optional<absl::Status> of_item = request.NameItem(refusal);
    if (IsBadElement(refusal)) return supervisor().Fail(id, of_item.value_or(refusal));
    if (!request.is_batch() || !absl::IsResourceExhausted(refusal) || of_item) {
      return supervisor().Reject(id, of_item.value_or(refusal));
    }
    max_batch_items_ = std::min(max_batch_items_, request.item_count() / 2);
    supervisor().Withdraw(id);
    return absl::OkStatus();
  }

  absl::Status OnMessage(const CallEvent& event) override {
    Stripe& stripe = StripeOf(event.call);
    absl::StatusOr<Chunk> chunk = stripe.call->request.is_batch() ? ParseBatchChunk(event.message)
                                                                  : ParseChunk(event.message);
    if (chunk.ok() && chunk->heartbeat) {
      supervisor().AcceptHeartbeat(event.call);
      return absl::OkStatus();
    }
    const absl::Status status = chunk.ok() ? Store(stripe, *chunk, event.owner) : chunk.status();
    if (!status.ok()) {
      stripe.call.reset();
      return supervisor().Reject(event.call, status);
    }
    supervisor().Accept(event.call);
    if (stripe.next == stripe.call->end) {
      stripe.call.reset();
      supervisor().Close(event.call);
    }
    return Deliver();
  }

  // Checks that `extent` is what comes at `at`, and moves on.
  absl::Status Pass(Stripe& stripe, const Extent& extent, Place& at,
                    std::vector<Part>& parts) const {
    const uint64_t end = EndIn(stripe, at.item);
    TW_RETURN_IF_ERROR(
        CheckChunkPlace(extent, at.offset, end, items_[at.item].reader->dtype().size()));
    if (extent.byte_count > 0) parts.push_back({at.item, extent});
    at.offset += extent.byte_count;
    stripe.call->header_checked = at.offset < end;
    if (at.offset == end) at = After(stripe, at.item);
    return absl::OkStatus();
  }

  // Checks all but the data, lists its parts, and gives the place after them.
  absl::StatusOr<Place> Locate(Stripe& stripe, const Chunk& chunk, std::vector<Part>& parts) const {
    const StripeCall& call = *stripe.call;
    Place at = stripe.next;
    if (!call.request.is_batch()) {
      if (!call.header_checked) {
        if (!chunk.header) return absl::DataLossError("the first response has no header");
        TW_ASSIGN_OR_RETURN(const Header header, ParseHeader(*chunk.header));
        TW_RETURN_IF_ERROR(call.request.CheckHeader(header));
      }
      TW_RETURN_IF_ERROR(Pass(stripe, {chunk.byte_offset, chunk.data_bytes}, at, parts));
      return at;
    }
    uint64_t bytes_left = chunk.data_bytes;
    for (const std::string& message : chunk.batch_pieces) {
      if (at == call.end) return absl::DataLossError("a response goes on past the last tensor");
      TW_ASSIGN_OR_RETURN(const BatchPiece piece, ParseBatchPiece(message));
      if (const size_t index = at.item - call.first_item; piece.index != index) {
        return absl::DataLossError(
            absl::StrFormat("a piece has index %d, where %d was next", piece.index, index));
      }
      if (!call.header_checked) {
        if (!piece.header) return absl::DataLossError("a tensor's first piece has no header");
        TW_RETURN_IF_ERROR(call.request.CheckHeader(*piece.header, piece.index));
      }
      if (piece.extent.byte_count > bytes_left) return Malformed();
      bytes_left -= piece.extent.byte_count;
      TW_RETURN_IF_ERROR(Pass(stripe, piece.extent, at, parts));
    }
    if (chunk.batch_pieces.empty() || bytes_left != 0) return Malformed();
    return at;
  }

  std::span<std::byte> Destination(const Part& part) const {
    const TransferItem& item = items_[part.item];
    return item.out.subspan(part.extent.byte_offset - item.begin, part.extent.byte_count);
  }

  // Checks the chunk, and puts its data in place or in line for the visitor.
  absl::Status Store(Stripe& stripe, Chunk& chunk, const std::shared_ptr<const void>& owner) {
    CheckedResponse response = TakeSpare();
    TW_ASSIGN_OR_RETURN(const Place after, Locate(stripe, chunk, response.parts));
    chunk.byte_offset = stripe.next.offset;
    if (!visitor_ && response.parts.size() == 1) {
      TW_RETURN_IF_ERROR(CopyChunkData(chunk, Destination(response.parts[0])));
      response.parts.clear();
    } else if (chunk.data.size() == 1 && owner != nullptr) {
      TW_RETURN_IF_ERROR(CheckChunkData(chunk, chunk.data[0]));
      response.data = chunk.data[0];
      response.owner = owner;
    } else {
      response.copy.reserve(chunk.data_bytes);
      response.copy.resize(chunk.data_bytes);
      TW_RETURN_IF_ERROR(CopyChunkData(chunk, response.copy));
      response.data = response.copy;
    }
    stripe.next = after;
    if (visitor_) {
      waiting_bytes_ += response.footprint();
      stripe.waiting.push_back(std::move(response));
      return absl::OkStatus();
    }
    const std::byte* next = response.data.data();
    for (const Part& part : response.parts) {
      std::copy_n(next, part.extent.byte_count, Destination(part).data());
      next += part.extent.byte_count;
    }
    done_bytes_ += chunk.data_bytes;
    Recycle(response);
    return absl::OkStatus();
  }

  absl::Status Visit(CheckedResponse& response) {
    size_t start = 0;
    for (const auto& [item, extent] : response.parts) {
      std::span<const std::byte> data = response.data.subspan(start, extent.byte_count);
      // A visitor may read elements in place. What lies before this part has had its turn.
      if (const size_t skew = start % alignof(std::max_align_t); skew != 0 && !response.owner) {
        std::memmove(&response.copy[start - skew], data.data(), data.size());
        data = response.data.subspan(start - skew, data.size());
      }
      TW_RETURN_IF_ERROR(CheckDeadline());
      TW_RETURN_IF_ERROR(visitor_(item, extent.byte_offset, data, response.owner));
      start += data.size();
      done_bytes_ += data.size();
    }
    return absl::OkStatus();
  }

  // Visits what is next in order, and forgets stripes that are done with.
  absl::Status Deliver() {
    while (!stripes_.empty()) {
      for (auto& waiting = stripes_.front().waiting; !waiting.empty(); waiting.pop_front()) {
        TW_RETURN_IF_ERROR(Visit(waiting.front()));
        waiting_bytes_ -= waiting.front().footprint();
        Recycle(waiting.front());
      }
      if (!stripes_.front().complete()) break;
      stripes_.pop_front();
    }
    if (!visitor_) std::erase_if(stripes_, [](const Stripe& s) { return s.complete(); });
    return absl::OkStatus();
  }

  void Recycle(CheckedResponse& response) {
    response.parts.clear();
    response.data = {};
    response.owner.reset();
    spares_.push_back(std::move(response));
  }

  CheckedResponse TakeSpare() {
    if (spares_.empty()) return {};
    CheckedResponse spare = std::move(spares_.back());
    spares_.pop_back();
    return spare;
  }

  const std::span<const TransferItem> items_;
  const TransferVisitor visitor_;

  std::deque<Stripe> stripes_;  // In order. They cover what is left before `unassigned_`.
  Place unassigned_;
  size_t max_batch_items_ = kMaxBatchItems;  // Halved whenever a batch is too much for a server.
  uint64_t total_bytes_ = 0;
  uint64_t done_bytes_ = 0;
  uint64_t waiting_bytes_ = 0;
  std::vector<CheckedResponse> spares_;  // Kept for their buffers.
};

}  // namespace

std::unique_ptr<Session> MakeTransfer(ReplicaSet& replicas, const RemoteOptions& options,
                                      Network& network, std::span<const TransferItem> items,
                                      TransferVisitor visitor) {
  return std::make_unique<Transfer>(replicas, options, network, items, std::move(visitor));
}

}  // namespace tensorwell::client_internal

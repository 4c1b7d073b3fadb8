#include "tensorwell/client/internal/transfer.h"

#include <algorithm>
#include <deque>
#include <utility>
#include <vector>

#include "tensorwell/client/internal/messages.h"
#include "tensorwell/client/internal/supervisor.h"
#include "tensorwell/core/status.h"

namespace tensorwell::client_internal {
namespace {

constexpr uint64_t kMiB = uint64_t{1} << 20;

// How much may wait for an earlier stripe before it can be visited.
constexpr uint64_t kMaxWaitingBytes = 32 * kMiB;
constexpr uint64_t kBookkeepingBytesPerChunk = 64;

constexpr uint64_t kMinStripeBytes = 2 * kMiB;
constexpr uint64_t kMaxVisitedStripeBytes = 8 * kMiB;
constexpr uint64_t kMaxFilledStripeBytes = 64 * kMiB;
// While only one replica is up: long enough to cost nothing, and short enough for others to rejoin.
constexpr uint64_t kLoneStripeBytes = 256 * kMiB;

// Consecutive bytes that one stream at a time works on. Offsets count from the window's start.
struct Stripe {
  struct Waiting {
    uint64_t byte_offset;
    std::vector<std::byte> data;
  };

  uint64_t next = 0;  // All before it has arrived, and passed its checksum.
  uint64_t end = 0;
  bool complete = false;
  CallId stream = 0;  // None, if it is complete or its stream was lost.
  bool header_checked = false;
  std::deque<Waiting> waiting = {};
};

// Cuts the range into stripes as replicas fall idle, so a faster replica takes more of them.
class Transfer {
 public:
  // The bytes go to `visitor`, or to `out` if that is null.
  Transfer(ReplicaSet& replicas, const Reader& reader, const Range& range, Query query,
           std::span<std::byte> out, const ChunkVisitor* visitor, const CallOptions& options)
      : reader_(reader),
        query_(std::move(query)),
        out_(out),
        visitor_(visitor),
        options_(options),
        chunk_bytes_(replicas.options().chunk_bytes),
        element_bytes_(reader.dtype().size()),
        begin_(range.first * element_bytes_),
        end_(begin_ + range.count.value_or(0) * element_bytes_),
        supervisor_(replicas, options.cancellation),
        unassigned_(begin_) {
    // Even an empty range is asked for, so that a missing server or a bad token is never hidden.
    AddStripe();
  }

  absl::Status Run() {
    while (!stripes_.empty() || unassigned_ < end_) {
      Assign();
      TW_ASSIGN_OR_RETURN(const Supervisor::Event event, supervisor_.Next());
      if (event.kind != Supervisor::Event::kNothing) TW_RETURN_IF_ERROR(Handle(event));
      TW_RETURN_IF_ERROR(Deliver());
      if (options_.progress) options_.progress(done_bytes_);
    }
    supervisor_.Drain();
    return absl::OkStatus();
  }

 private:
  Range RangeOf(uint64_t begin, uint64_t end) const {
    return {begin / element_bytes_, (end - begin) / element_bytes_};
  }

  // The most work that a server can have to do before it sends the stripe's next chunk.
  uint64_t WorkForChunk(const Stripe& stripe) const {
    const uint64_t bytes = std::min(stripe.end - stripe.next, 4 * kMiB);
    return reader_.cost(RangeOf(stripe.next, stripe.next + bytes)).work;
  }

  uint64_t NextStripeBytes() const {
    const uint64_t left = end_ - unassigned_;
    if (supervisor_.replica_count() == 1 || left <= kMinStripeBytes || reader_.sequential()) {
      return left;
    }
    const uint64_t usable = supervisor_.usable_count();
    uint64_t bytes = kLoneStripeBytes;
    if (usable > 1) {
      bytes = visitor_ != nullptr ? std::min(kMaxWaitingBytes / usable, kMaxVisitedStripeBytes)
                                  : kMaxFilledStripeBytes;
      bytes = std::max(std::min(bytes, (end_ - begin_) / (2 * usable)), kMinStripeBytes);
    }
    // Every stream sends the parameters again, and repeats any set-up, such as a whole permutation.
    bytes = std::max<uint64_t>(bytes, 16 * query_.size());
    if (bytes >= left) return left;
    bytes -= bytes % element_bytes_;
    const uint64_t set_up = reader_.cost(RangeOf(end_ - element_bytes_, end_)).work;
    return set_up > reader_.cost(RangeOf(end_ - bytes, end_)).work / 2 ? left : bytes;
  }

  void AddStripe() {
    const uint64_t begin = unassigned_;
    unassigned_ += NextStripeBytes();
    stripes_.push_back({.next = begin, .end = unassigned_});
  }

  void Open(Stripe& stripe, Supervisor::Peer& peer) {
    const Range range = RangeOf(stripe.next, stripe.end);
    const std::string request = query_.GenerateRequest(range, chunk_bytes_);
    stripe.stream = supervisor_.Open(peer, Method::kGenerateTensor, request, WorkForChunk(stripe));
    stripe.header_checked = false;
    query_.Anticipate(range);
  }

  // The first stripe always moves, as all the others wait for it.
  bool MayMove(const Stripe& stripe) const {
    return &stripe == &stripes_.front() || waiting_bytes_ < kMaxWaitingBytes;
  }

  void Assign() {
    for (Stripe& stripe : stripes_) {
      if (stripe.complete || !MayMove(stripe)) continue;
      if (stripe.stream != 0) {
        if (supervisor_.Paused(stripe.stream))
          supervisor_.Read(stripe.stream, WorkForChunk(stripe));
        continue;
      }
      // The first stripe cannot wait for an idle replica: all may be paused on later ones.
      const size_t max_streams = &stripe == &stripes_.front() ? SIZE_MAX : 0;
      if (Supervisor::Peer* peer = supervisor_.Pick(max_streams)) Open(stripe, *peer);
    }
    while (unassigned_ < end_ && waiting_bytes_ < kMaxWaitingBytes) {
      Supervisor::Peer* idle = supervisor_.Pick(0);
      if (idle == nullptr) break;
      AddStripe();
      Open(stripes_.back(), *idle);
    }
  }

  absl::Status Handle(const Supervisor::Event& event) {
    Stripe& stripe = *std::ranges::find(stripes_, event.stream, &Stripe::stream);
    if (event.kind == Supervisor::Event::kLost) {
      stripe.stream = 0;
    } else if (const absl::Status status = Receive(stripe, event.message); !status.ok()) {
      return supervisor_.Reject(std::exchange(stripe.stream, 0), status);
    } else {
      supervisor_.Accept(stripe.stream);
      stripe.complete = stripe.next == stripe.end;
      if (stripe.complete) supervisor_.Close(std::exchange(stripe.stream, 0));
    }
    return absl::OkStatus();
  }

  absl::Status Receive(Stripe& stripe, Pieces message) {
    TW_ASSIGN_OR_RETURN(const Chunk chunk, ParseChunk(message));
    if (!stripe.header_checked) {
      if (!chunk.header) return absl::DataLossError("the first response has no header");
      TW_RETURN_IF_ERROR(query_.CheckHeader(*chunk.header));
      stripe.header_checked = true;
    }
    TW_RETURN_IF_ERROR(CheckChunkPlace(chunk, stripe.next, stripe.end, element_bytes_));
    if (visitor_ == nullptr) {
      TW_RETURN_IF_ERROR(
          CopyChunkData(chunk, out_.subspan(stripe.next - begin_, chunk.data_bytes)));
      done_bytes_ += chunk.data_bytes;
    } else if (chunk.data_bytes > 0) {
      std::vector<std::byte> data = TakeBuffer(chunk.data_bytes);
      TW_RETURN_IF_ERROR(CopyChunkData(chunk, data));
      waiting_bytes_ += Footprint(data);
      stripe.waiting.push_back({stripe.next, std::move(data)});
    }
    stripe.next += chunk.data_bytes;
    return absl::OkStatus();
  }

  // Visits what is next in order, and forgets stripes that are done with.
  absl::Status Deliver() {
    while (!stripes_.empty()) {
      for (auto& waiting = stripes_.front().waiting; !waiting.empty(); waiting.pop_front()) {
        if (IsCancelled(options_.cancellation)) return CancelledStatus();
        auto& [byte_offset, data] = waiting.front();
        TW_RETURN_IF_ERROR((*visitor_)(byte_offset, data));
        done_bytes_ += data.size();
        waiting_bytes_ -= Footprint(data);
        spare_buffers_.push_back(std::move(data));
      }
      if (!stripes_.front().complete) break;
      stripes_.pop_front();
    }
    if (visitor_ == nullptr) std::erase_if(stripes_, [](const Stripe& s) { return s.complete; });
    return absl::OkStatus();
  }

  static uint64_t Footprint(const std::vector<std::byte>& buffer) {
    return buffer.capacity() + kBookkeepingBytesPerChunk;
  }

  std::vector<std::byte> TakeBuffer(size_t size) {
    std::vector<std::byte> buffer;
    if (!spare_buffers_.empty()) {
      buffer = std::move(spare_buffers_.back());
      spare_buffers_.pop_back();
    }
    buffer.reserve(size);
    buffer.resize(size);
    return buffer;
  }

  const Reader& reader_;
  Query query_;
  const std::span<std::byte> out_;
  const ChunkVisitor* const visitor_;
  const CallOptions& options_;
  const size_t chunk_bytes_;
  const uint64_t element_bytes_;
  const uint64_t begin_;
  const uint64_t end_;

  Supervisor supervisor_;
  std::deque<Stripe> stripes_;  // In order. They cover what is left before `unassigned_`.
  uint64_t unassigned_;
  uint64_t done_bytes_ = 0;
  uint64_t waiting_bytes_ = 0;
  std::vector<std::vector<std::byte>> spare_buffers_;
};

absl::StatusOr<Query> Prepare(ReplicaSet& replicas, const Reader& reader,
                              const CallOptions& options) {
  TW_RETURN_IF_ERROR(replicas.AwaitFirstLookups(options.cancellation));
  return Query::Create(reader);
}

}  // namespace

absl::Status TransferInto(ReplicaSet& replicas, const Reader& reader, const Range& range,
                          std::span<std::byte> out, const CallOptions& options) {
  TW_ASSIGN_OR_RETURN(Query query, Prepare(replicas, reader, options));
  return Transfer(replicas, reader, range, std::move(query), out, nullptr, options).Run();
}

absl::Status TransferInOrder(ReplicaSet& replicas, const Reader& reader, const Range& range,
                             const ChunkVisitor& visitor, const CallOptions& options) {
  TW_ASSIGN_OR_RETURN(Query query, Prepare(replicas, reader, options));
  return Transfer(replicas, reader, range, std::move(query), {}, &visitor, options).Run();
}

absl::StatusOr<std::string> TransferDigest(ReplicaSet& replicas, const Reader& reader,
                                           const Range& range, const CallOptions& options) {
  TW_ASSIGN_OR_RETURN(const Query query, Prepare(replicas, reader, options));
  // Hashing a byte takes about as long as making a word.
  const uint64_t work =
      std::max(reader.cost(range).work, range.count.value_or(0) * reader.dtype().size());
  Supervisor supervisor(replicas, options.cancellation);
  for (CallId stream = 0;;) {
    if (Supervisor::Peer* peer = stream == 0 ? supervisor.Pick() : nullptr) {
      stream = supervisor.Open(*peer, Method::kDigestTensor, query.DigestRequest(range), work);
    }
    TW_ASSIGN_OR_RETURN(const Supervisor::Event event, supervisor.Next());
    if (event.kind == Supervisor::Event::kMessage) {
      absl::StatusOr<std::string> digest = query.ReadDigest(Gather(event.message), range);
      if (digest.ok()) {
        supervisor.Close(stream);
        supervisor.Drain();
        return digest;
      }
      TW_RETURN_IF_ERROR(supervisor.Reject(stream, digest.status()));
    }
    if (event.kind != Supervisor::Event::kNothing) stream = 0;
    if (options.progress) options.progress(0);
  }
}

}  // namespace tensorwell::client_internal

#include "tensorwell/core/datasets/internal/batch_feed.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <optional>
#include <utility>

#include "tensorwell/core/base/os.h"
#include "tensorwell/core/datasets/internal/tensor_reading.h"
#include "tensorwell/core/spec/operand.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

constexpr size_t kMaxQueuedBytes = size_t{4} << 20;

}  // namespace

bool IsCostlyToResume(const PlannedTensor& tensor) {
  if (tensor.shard_count < 2) return false;
  const absl::StatusOr<Reader> reader = tensor.generator.Open();
  if (!reader.ok()) return false;
  if (!reader->sequential()) {
    // The margins allow for the rounding of costs, and for the fixed cost of any read.
    constexpr uint64_t kMaxRepeats = 4;
    constexpr uint64_t kNegligibleWork = uint64_t{1} << 16;
    const uint64_t work = reader->cost(RowsOf(tensor, 0, tensor.rows_per_shard).range).work;
    return work > kNegligibleWork && work / kMaxRepeats > reader->cost().work / tensor.shard_count;
  }
  // An engine that can jump takes a fixed time to resume, which is little beside a large tensor.
  constexpr uint64_t kMaxResumptions = 64;
  return reader->cost({reader->element_count() - 1, 1}).work >
         reader->cost().work / std::min(tensor.shard_count, kMaxResumptions);
}

bool IsWorthBatching(const Piece& piece) {
  // Each value of a parameter tensor must be sent and put in a table, which takes about as long as
  // fetching this many bytes.
  constexpr uint64_t kBytesPerValue = 1024;
  uint64_t call_cost = kDefaultChunkBytes;
  ForEachParameterTensor(piece.tensor->generator.spec(), [&](const ParameterTensor& tensor) {
    call_cost += kBytesPerValue * tensor.values().size();
  });
  return piece.byte_size > 0 && (piece.byte_size < call_cost || IsCostlyToResume(*piece.tensor));
}

// Runs the source on a thread of its own, a little ahead of the reader.
class BatchFeed::Call {
 public:
  Call(const BatchSource& source, std::vector<TensorRange> ranges)
      : ranges_(std::move(ranges)), thread_([this, &source] { Run(source); }) {}

  ~Call() {
    const std::lock_guard lock(mutex_);
    stop_.Cancel();
    changed_.notify_all();
  }

  // The index of the range that holds the piece, if the piece is still to come and no other
  // tensor's range lies before it.
  std::optional<size_t> Find(const Piece& piece) const {
    const Generator* generator = &piece.tensor->generator;
    for (size_t i = next_; i < ranges_.size() && ranges_[i].generator == generator; ++i) {
      if (piece.range.first < ranges_[i].range.first) break;
      const uint64_t begin = OffsetIn(i, piece);
      if (begin + piece.byte_size <= BytesOf(i) && (i > next_ || begin >= offset_)) return i;
    }
    return std::nullopt;
  }

  bool HasOneTensor() const { return ranges_.front().generator == ranges_.back().generator; }

  // `index` is what Find() gave. After the visitor's own error, the call can still be used.
  absl::Status Serve(size_t index, const Piece& piece, const ChunkVisitor& visitor,
                     const Cancellation* cancellation) {
    const uint64_t begin = OffsetIn(index, piece);
    while (next_ < index || offset_ < begin) {
      const uint64_t unwanted = (next_ < index ? BytesOf(next_) : begin) - offset_;
      TW_RETURN_IF_ERROR(Take(unwanted, cancellation).status());
    }
    for (uint64_t done = 0; done < piece.byte_size;) {
      TW_ASSIGN_OR_RETURN(const auto data, Take(piece.byte_size - done, cancellation));
      TW_RETURN_IF_ERROR(visitor(done, data));
      done += data.size();
    }
    return absl::OkStatus();
  }

 private:
  struct Chunk {
    size_t index = 0;
    std::vector<std::byte> data;
  };

  uint64_t ElementBytes(size_t index) const {
    return ranges_[index].generator->spec().dtype.size();
  }
  uint64_t BytesOf(size_t index) const {
    return ranges_[index].range.count.value_or(0) * ElementBytes(index);
  }
  uint64_t OffsetIn(size_t index, const Piece& piece) const {
    return (piece.range.first - ranges_[index].range.first) * ElementBytes(index);
  }

  // Returns up to `most` of the next bytes, which stay valid until the next call.
  absl::StatusOr<std::span<const std::byte>> Take(uint64_t most, const Cancellation* cancellation) {
    if (IsCancelled(cancellation)) return absl::CancelledError("cancelled");
    if (untaken_.empty()) {
      TW_ASSIGN_OR_RETURN(current_, Pop(cancellation));
      if (current_.index != next_ || current_.data.size() > BytesOf(next_) - offset_) {
        return absl::DataLossError("the source gave bytes out of turn");
      }
      untaken_ = current_.data;
    }
    const auto data = untaken_.first(std::min<uint64_t>(most, untaken_.size()));
    untaken_ = untaken_.subspan(data.size());
    offset_ += data.size();
    if (offset_ == BytesOf(next_)) {
      ++next_;
      offset_ = 0;
    }
    return data;
  }

  void Run(const BatchSource& source) {
    const absl::Status status = source(ranges_, std::bind_front(&Call::Push, this), &stop_);
    const std::lock_guard lock(mutex_);
    ending_ = status.ok() ? absl::DataLossError("the source gave too few bytes") : status;
    changed_.notify_all();
  }

  absl::Status Push(size_t index, std::span<const std::byte> data) {
    Chunk chunk{index, {data.begin(), data.end()}};
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return queued_bytes_ < kMaxQueuedBytes || stop_.cancelled(); });
    if (stop_.cancelled()) return absl::CancelledError("cancelled");
    queued_bytes_ += data.size();
    if (!data.empty()) queue_.push_back(std::move(chunk));
    changed_.notify_all();
    return absl::OkStatus();
  }

  absl::StatusOr<Chunk> Pop(const Cancellation* cancellation) {
    std::unique_lock lock(mutex_);
    while (queue_.empty()) {
      TW_RETURN_IF_ERROR(ending_);
      if (IsCancelled(cancellation)) return absl::CancelledError("cancelled");
      changed_.wait_for(lock, std::chrono::milliseconds(50));
    }
    Chunk chunk = std::move(queue_.front());
    queue_.pop_front();
    queued_bytes_ -= chunk.data.size();
    changed_.notify_all();
    return chunk;
  }

  const std::vector<TensorRange> ranges_;
  size_t next_ = 0;  // The reader is at byte `offset_` of this range.
  uint64_t offset_ = 0;
  Chunk current_;
  std::span<const std::byte> untaken_;  // The rest of `current_`.
  Cancellation stop_;

  std::mutex mutex_;  // Guards the next three.
  std::condition_variable changed_;
  std::deque<Chunk> queue_;
  size_t queued_bytes_ = 0;
  absl::Status ending_;  // OK while the source runs.

  Thread thread_;  // Last, so that it is joined first.
};

BatchFeed::BatchFeed(const BatchSource& source) : source_(source) {}
BatchFeed::~BatchFeed() = default;

BatchFeed::Turn::Turn(BatchFeed& feed, Lookahead lookahead)
    : feed_(feed), lookahead_(std::move(lookahead)) {
  const std::lock_guard lock(feed_.mutex_);
  number_ = feed_.turn_count_++;
  feed_.turns_.insert(number_);
}

void BatchFeed::Turn::End() {
  const std::lock_guard lock(feed_.mutex_);
  ended_ = true;
  if (feed_.turns_.erase(number_) > 0) feed_.turn_ended_.notify_all();
}

absl::Status BatchFeed::Turn::Serve(const Piece& piece, const ChunkVisitor& visitor,
                                    const Cancellation* cancellation) {
  {
    std::unique_lock lock(feed_.mutex_);
    feed_.turn_ended_.wait(lock, [this] { return *feed_.turns_.begin() == number_; });
    // One failure fails all later turns. Otherwise each would sit through the source's retries.
    TW_RETURN_IF_ERROR(feed_.failure_);
  }
  std::unique_ptr<Call>& call = feed_.call_;
  const std::optional<size_t> index = call == nullptr ? std::nullopt : call->Find(piece);
  if (!index) {
    call.reset();
    call = std::make_unique<Call>(feed_.source_, lookahead_(piece));
  }
  absl::Status visited;
  absl::Status status = call->Serve(
      index.value_or(0), piece,
      [&](uint64_t offset, std::span<const std::byte> data) {
        return visited = visitor(offset, data);
      },
      cancellation);
  if (!visited.ok()) return status;
  // In a call for several tensors, a later one may have failed, and the source says which.
  return feed_.failure_ = call->HasOneTensor() ? NamingTensor(piece.tensor->name, status) : status;
}

}  // namespace tensorwell::internal
